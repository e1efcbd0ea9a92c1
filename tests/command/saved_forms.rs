//! Saved `sacct` output as people really have it reads like clean output, or is refused with its cause.

use crate::{jobs, sacct};

const CLEAN: &str = "\
JobID|JobName|State|Elapsed|Timelimit|TotalCPU|AllocTRES|NTasks|MaxRSS
7|caf\u{e9}|COMPLETED|01:00:00|1-00:00:00|30:00.500|cpu=4,mem=16G,node=1||
7.batch|batch|COMPLETED|01:00:00||30:00.500|cpu=4,mem=16G,node=1|1|1.50G
";

fn by_cell(join: impl Fn(Vec<&str>) -> String) -> String {
    CLEAN.lines().map(|line| join(line.split('|').collect()) + "\n").collect()
}

#[test]
fn every_form_gives_the_same_report() {
    let fixed = by_cell(|cells| {
        cells
            .iter()
            .map(|cell| format!("{}{cell} ", " ".repeat(22 - cell.len())))
            .collect::<Vec<_>>()
            .concat()
    });
    let rule = format!("\n{}\n", format!("{} ", "-".repeat(22)).repeat(9));
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let forms: [(&str, Vec<u8>); 14] = [
        ("-p", CLEAN.replace('\n', "|\n").into()),
        ("another delimiter", CLEAN.replace('|', "^|^").into()),
        ("a comma as the delimiter", CLEAN.replace('|', ",").into()),
        ("fixed width", fixed.replacen('\n', &rule, 1).into()),
        (
            "columns in another order",
            by_cell(|cells| cells.into_iter().rev().collect::<Vec<_>>().join("|")).into(),
        ),
        ("CRLF and a mark", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("UTF-16", format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("a code page", CLEAN.chars().map(|c| c as u8).collect()),
        (
            "a prompt, a title and blank lines",
            format!("$ sacct -P -o User,JobID,State\nMy jobs\n\n{}$ \n", CLEAN.replace('\n', "\n\n")).into(),
        ),
        ("lower case", CLEAN.to_lowercase().into()),
        ("semicolons and decimal commas", CLEAN.replace('|', ";").replace(".5", ",5").into()),
        ("quoted", by_cell(|cells| format!("\"{}\"", cells.join("\",\""))).into()),
        (
            "steps before their job",
            format!("{header}\n{}\n", rows.lines().rev().collect::<Vec<_>>().join("\n")).into(),
        ),
        ("a repeated header, and no last line break", format!("{header}\n{}", CLEAN.trim_end()).into()),
    ];
    let clean = jobs(CLEAN);
    assert_eq!(
        (&clean[0]["cpu"]["time_s"], &clean[0]["next_request"][0]),
        (&1800.5.into(), &"--mem=3G".into())
    );
    for (name, form) in forms {
        assert_eq!(jobs(form), clean, "{name}");
    }
}

#[test]
fn what_is_ambiguous_or_broken_is_named_by_line() {
    for (rows, cause) in [
        (CLEAN.replace("1.50G", "lots"), "line 3: MaxRSS is \"lots\", which is not a size"),
        (
            CLEAN.replace('|', ";").replace("1.50G", "1,500M"),
            "line 3: MaxRSS is \"1,500M\", and its comma could mark decimals or thousands",
        ),
        (
            "JobID;State;ElapsedRaw\n7;COMPLETED;3.600\n".into(),
            "line 2: ElapsedRaw is \"3.600\", and its point could mark decimals or thousands",
        ),
        (
            "JobID;State;TimelimitRaw\n7;COMPLETED;2.880\n".into(),
            "line 2: TimelimitRaw is \"2.880\", and its point could mark decimals or thousands",
        ),
        (CLEAN.replace("7.batch", "7"), "line 3: job 7 comes again, with a step's figures"),
        (CLEAN[..CLEAN.len() - 30].into(), "line 3: the row is cut short"),
        (CLEAN.replace("COMPLETED", "DONE"), "line 2: State is \"DONE\""),
        (CLEAN.split_once('\n').unwrap().1.into(), "no header with a JobID column"),
        (
            "   JobID  State\n-------- ------\n1234567+ FAILED\n".into(),
            "line 3: sacct cut the JobID \"1234567+\" short",
        ),
        (format!("{CLEAN}{}", "8".repeat(2 << 20)), "line 4: it is longer than the limit of 1 MiB"),
        ("{\"jobs\": [{\"job_id\": 1".into(), "in sacct's JSON: EOF"),
    ] {
        sacct(rows, &[]).refuses(cause);
    }
    sacct(b"\x1f\x8b\x08\x00", &[]).refuses("compressed");
}

#[test]
fn values_that_sacct_cut_short_are_left_out_with_a_warning() {
    let printed = sacct(
        "       JobID      State  AllocTRES \n------------ ---------- ---------- \n7            OUT_OF_ME+ cpu=4,mem+ \n",
        &["--json"],
    );
    assert!(printed.stderr.contains("line 3: AllocTRES is left out"), "{}", printed.stderr);
    assert_eq!(printed.json()["jobs"][0]["state"], "OUT_OF_MEMORY");
}

#[test]
fn a_name_stays_text_in_a_terminal() {
    let rows = "JobID|JobName|State\n1|\x1b[2J\x07|COMPLETED\n2|x|\x1b[2J\n";
    assert!(!sacct(rows, &[]).stderr.contains('\x1b'));
    assert!(sacct(&rows[..rows.find("2|x").unwrap()], &[]).ok().contains("(?[2J?)"));
}

#[test]
fn a_long_file_reads_the_same_wherever_its_odd_rows_fall() {
    // Rows are read in batches of 16,384 lines.
    for odd in [1, 16_383, 16_384, 16_385, 19_999] {
        let row = |id| {
            if id == odd { format!("{id}|two\nlines|COMPLETED\n") } else { format!("{id}|x|COMPLETED\n") }
        };
        let rows = "JobID|JobName|State\n".to_owned() + &(1..=20_000).map(row).collect::<String>();
        let printed = sacct(&rows, &[]).ok();
        let ids = printed.lines().filter_map(|line| line.split(' ').next()?.parse::<u32>().ok());
        assert!(ids.eq(1..=20_000) && printed.contains("two?lines"));
        sacct(rows + "20001|x|SLEEPY\n", &[]).refuses("line 20003: State is \"SLEEPY\"");
    }
}
