//! `--gpu-log`.

use serde_json::{Value, json};

use crate::{Printed, feed, rightsize, rules};

fn log(text: &str, more: &[&str]) -> Printed {
    feed(rightsize(&[&["--json", "--gpu-log", "-"], more].concat()), text)
}

fn figures(printed: Printed) -> Value {
    let gpus = printed.json()["jobs"][0]["gpus"].as_array().unwrap().clone();
    gpus.iter()
        .map(|gpu| json!([gpu["utilization"], gpu["memory_peak_bytes"].as_u64().map(|bytes| bytes >> 20)]))
        .collect()
}

/// Two GPUs for four minutes: one is 40% and then 80% busy, the other idle.
fn sample_log() -> String {
    let row = |second: u32| {
        let time = format!("2025/01/01 00:{:02}:{:02}", second / 60, second % 60);
        format!(
            "{time}.100, 0, {} %, 9000 MiB, 250.50 W\n{time}.102, 1, 0 %, 0 MiB, 60.00 W\n",
            if second < 120 { 40 } else { 80 }
        )
    };
    format!(
        "timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]\n{}",
        (0..240).map(row).collect::<String>()
    )
}

#[test]
fn alone_it_gives_one_job_whose_other_figures_are_null() {
    let job = &log(&sample_log(), &[]).json()["jobs"][0];
    assert!(
        ["/id", "/state", "/elapsed_s", "/cpu/time_s", "/memory/peak_bytes"]
            .iter()
            .all(|path| job.pointer(path) == Some(&Value::Null))
    );
    assert_eq!((&job["gpus"][0]["energy_j"], rules(job)), (&json!(60_120), vec!["unused-gpu"]));
}

#[test]
fn every_form_gives_the_same_figures() {
    let clean = sample_log();
    let (header, rows) = clean.split_once('\n').unwrap();
    let bare = clean.replace(" %", "").replace(" MiB", "").replace(" W", "");
    let columns = ["--gpu-columns", "timestamp,index,utilization.gpu,memory.used,power.draw"];
    for (name, form, options) in [
        ("clean", clean.clone(), &[][..]),
        ("nounits", bare.clone(), &[]),
        ("noheader", rows.into(), &columns),
        (
            "repeated headers",
            clean.replace("\n2025/01/01 00:02:00.100", &format!("\n{header}\n2025/01/01 00:02:00.100")),
            &[],
        ),
        (
            "among other text",
            format!(
                "# help\n\"memory.used\"\n0: the default\n1: another\n# log\n{clean}# dmon\n0 40 12\n1 0 3\n"
            ),
            &[],
        ),
        ("a cut last line", format!("{clean}2025/01/01 00:04:00.100, 0, 8"), &[]),
        (
            "a prompt, CRLF and upper case",
            format!("$ nvidia-smi --query-gpu=index,memory.used\n{}", clean.to_uppercase())
                .replace('\n', "\r\n"),
            &[],
        ),
        ("a spreadsheet's", bare.replace(", ", ";").replace(".50", ",50").replace(".00\n", ",00\n"), &[]),
        (
            "no index",
            clean.replace(" index,", "").replace(".100, 0,", ".100,").replace(".102, 1,", ".102,"),
            &[],
        ),
    ] {
        assert_eq!(figures(log(&form, options)), json!([[0.6, 9000], [0.0, 0]]), "{name}");
    }
}

#[test]
fn a_bracketed_word_is_not_idleness() {
    let rows = "index, utilization.gpu [%], memory.used [MiB]\n0, [N/A], [Insufficient Permissions]\n1, 60 %, 900 MiB\n1, [Not Supported], 1100 MiB\n";
    assert_eq!(figures(log(rows, &[])), json!([[null, null], [0.6, 1100]]));
}

#[test]
fn what_cannot_be_read_is_named_by_line() {
    let clean = sample_log();
    log(clean.split_once('\n').unwrap().1, &[]).refuses("--gpu-columns");
    log(&clean.replacen("40 %", "9000 MiB", 1), &[])
        .refuses("line 2: \"9000 MiB\" is not a number from 0 to 100 %");
    log(&clean.replacen("2025/01/01", "01/02/2025", 1), &[])
        .refuses("line 2: \"01/02/2025 00:00:00.100\" is not a time");
}

#[test]
fn joined_to_a_job_only_its_run_counts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let with = |start: &str| {
        std::fs::write(
            &file,
            format!("JobID|State|Start|Elapsed|AllocTRES\n5|COMPLETED|{start}|00:01:50|cpu=1,gres/gpu=2\n"),
        )
        .unwrap();
        log(&sample_log(), &["--sacct", file.path().to_str().unwrap(), "5"])
    };
    assert_eq!(figures(with("2025-01-01T00:02:05")), json!([[0.8, 9000], [0.0, 0]]));
    with("2025-01-01T07:00:00").refuses("another time zone");
}
