//! `rightsize cluster` and `rightsize digest` on files.

use serde_json::{Value, json};

use crate::{Printed, feed, rightsize};

const ROW: &str = include_str!("../../src/format/golden/row.jsonl");

/// Returns the golden row as another job's, with some keys changed. Its keys come in another order than we write them.
fn row(job: u32, changes: &Value) -> String {
    let mut row: Value = serde_json::from_str(ROW.lines().next().unwrap()).unwrap();
    row["job"] = job.to_string().into();
    row["job_raw"] = job.into();
    row["workload_key"] = format!("w{job}").into();
    row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    format!("{row}\n")
}

fn on_log(call: &str, log: impl AsRef<[u8]>) -> Printed {
    feed(rightsize(&[&call.split(' ').collect::<Vec<_>>()[..], &["--log", "-"]].concat()), log)
}

#[test]
fn torn_foreign_and_oversized_lines_are_skipped_with_one_warning() {
    let golden = ROW.lines().next().unwrap();
    let log = [
        format!("Jan 15 08:00:00 n1 rightsize-run: {}", row(1, &json!({}))),
        format!("<30>1 2027-01-15T08:00:00Z n1 rightsize-run - - - {}", row(2, &json!({"fans": 3}))),
        // The same run, forwarded twice.
        row(1, &json!({})),
        "Jan 15 08:00:01 n1 sshd[7]: {\"accepted\": true}\n\n".into(),
        format!("{}\n", &golden[..200]),
        format!("{}{golden}\n", &golden[..90]),
        format!("{}\n", "x".repeat(3 << 20)),
        row(4, &json!({"rightsize_run": 2})),
        row(5, &json!({"gpus_used": -1})),
        row(6, &json!({"elapsed_s": 1e300})),
        row(7, &json!({"ended_at": 5})),
        format!("\0\0\0{}", row(8, &json!({})).trim_end()),
    ];
    let printed = on_log("cluster --json", log.concat());
    assert!(
        printed.stderr.lines().count() == 1 && printed.stderr.contains("7 lines skipped; the first is -:4: "),
        "{}",
        printed.stderr
    );
    let total = &printed.json()["total"];
    assert_eq!((&total["jobs"], &total["gpu_hours"]["freeable"]), (&json!(4), &json!(8.0)));
    on_log("cluster --json", "Jan 15 08:00:01 n1 sshd[7]: accepted\n")
        .refuses("the log has none of the lines");
    on_log("cluster", row(4, &json!({"rightsize_run": 2}))).refuses("needs a later rightsize");
}

#[test]
fn dates_bound_the_period_and_the_trend_is_by_week() {
    let week_later = json!({"started_at": 1_800_604_800, "ended_at": 1_800_612_000});
    let log = row(1, &json!({})) + &row(2, &week_later);
    let held = |period: &str| {
        on_log(&format!("cluster --json {period}"), &log).json()["total"]["gpu_hours"]["held"].clone()
    };
    assert_eq!(
        [
            "--until 2027-01-16",
            "--since 2027-01-15T09:00 --until 2027-02-01",
            "--until 2027-01-15T10:30+02:00"
        ]
        .map(held),
        [4.0, 6.0, 1.0]
    );
    let text = on_log("cluster", &log).ok();
    assert!(
        text.contains("\n 2027-01-11 ")
            && text.contains("\n 2027-01-18 ")
            && text.lines().all(|line| line.len() <= 80),
        "{text}"
    );
    let page = on_log("cluster --html -", &log).ok();
    assert!(page.contains("By week") && page.contains("<svg"));
    on_log("cluster --since 2027-02-01 --until 2027-01-01", &log)
        .refuses("--since must be earlier than --until");
    assert_eq!(on_log("cluster --until soon", &log).status, 2);
}

#[test]
fn names_stay_text_and_no_mail_goes_to_what_is_not_a_name() {
    let long = json!({"elapsed_s": 720_000, "ended_at": 1_800_720_000});
    let with = |key: &str, text: &str| {
        let mut changes = long.clone();
        changes[key] = text.into();
        changes
    };
    let log = [
        row(1, &with("workload", "=x\n.\nBcc: root\u{1b}[2J<script>")),
        row(2, &with("next_request", "--mem=1G --wrap=reboot")),
        row(3, &with("user", "-oQ/tmp")),
        row(4, &with("user", "ana\nBcc: root")),
        row(5, &with("user", "|/bin/sh")),
    ]
    .concat();
    let digest = on_log("digest", &log);
    assert_eq!(digest.stderr.matches("gets no message").count(), 3);
    let mail = digest.ok();
    assert!(
        mail.starts_with("To: ana\nSubject: Your Slurm jobs could free 400 GPU-hours\n")
            && mail.matches("To: ").count() == 1,
        "{mail}"
    );
    assert!(
        mail.contains("\n    --gres=gpu:a100:1 --cpus-per-task=3 --mem=11G --time=04:00:00\n")
            && !mail.contains("reboot"),
        "{mail}"
    );
    for text in [mail, on_log("cluster --jobs", &log).ok()] {
        assert!(!text.contains("\nBcc") && !text.contains('\u{1b}'), "{text}");
    }
    assert!(!on_log("cluster --jobs --html -", &log).ok().contains("<script"));
    for call in ["cluster --export --format csv", "cluster --jobs --format csv"] {
        let table = on_log(call, &log).ok();
        let mut cells = table.lines().flat_map(|line| line.split(','));
        assert!(cells.all(|cell| !cell.trim_start_matches('"').starts_with(['=', '-', '+', '@'])), "{table}");
    }
    let exported = on_log("cluster --export", &log).ok();
    assert_eq!(
        on_log("cluster --json", exported).json()["total"],
        on_log("cluster --json", &log).json()["total"]
    );
}

#[test]
fn no_cut_of_memory_that_rests_on_slurms_polling_is_mailed() {
    let rows = "JobID|JobName|User|State|ElapsedRaw|Timelimit|AllocTRES|NTasks|MaxRSS|TotalCPU
7|fit|ana|COMPLETED|360000|5-00:00:00|cpu=1,mem=500G,node=1|||4-04:00:00
7.batch|batch||COMPLETED|360000||cpu=1,mem=500G,node=1|1|1G|4-04:00:00\n";
    assert!(crate::sacct(rows, &[]).ok().contains("--mem="));
    let mail = feed(rightsize(&["digest", "--sacct", "-"]), rows).words();
    assert!(mail.contains("For what to request next time: rightsize 7") && !mail.contains("--mem"), "{mail}");
}
