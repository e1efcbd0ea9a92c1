//! What the command shows on a terminal, where that differs from what it prints to a pipe.

use std::fs;
use std::process::Command;

use unicode_width::UnicodeWidthStr;

use crate::{feed, sacct};

const HEADER: &str = "JobID|JobName|State|Elapsed|Timelimit|AllocTRES|TotalCPU|MaxRSS\n";

/// Returns what a terminal shows of `rightsize ARGUMENTS --sacct FILE`, where the file has `rows`.
pub fn on_terminal(variables: &str, arguments: &str, rows: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("jobs"), rows).unwrap();
    let program = env!("CARGO_BIN_EXE_rightsize");
    let call = format!(
        "env -i TZ=UTC NO_COLOR=1 SLURM_CONF=/dev/null {variables} {program} {arguments} --sacct jobs"
    );
    let mut script = Command::new("script");
    script.args(["-qec", &call, "/dev/null"]).current_dir(&folder);
    feed(script, "").ok().replace("\r\n", "\n")
}

fn job(id: u32, name: &str) -> String {
    format!(
        "{id}|{name}|COMPLETED|01:00:00|08:00:00|cpu=2,mem=32G|01:50:00|\n{id}.batch|batch|COMPLETED|01:00:00|||01:50:00|2G\n"
    )
}

#[test]
fn names_keep_their_letters_only_on_a_utf8_terminal() {
    for name in ["训练模型", "Jürgen", "выравнивание", "प्रशिक्षण", "e\u{301}tude"]
    {
        let rows = HEADER.to_owned() + &job(1, name);
        let shown = on_terminal("LANG=en_US.UTF-8", "", &rows);
        let banner = shown.lines().next().unwrap();
        assert!(banner.contains(&format!("job 1 ({name}) =")) && banner.width() == 80, "{banner}");
        assert!(on_terminal("LANG=C.utf8 LC_ALL=C", "", &rows).is_ascii());
        assert!(sacct(&rows, &[]).ok().is_ascii());
    }
}

#[test]
fn wide_letters_keep_a_tables_columns_in_line() {
    let names = ["plain", "训练", "训练训练训练训练训练训练训练", "x训练训练训练训练训练训练训练"];
    let rows: String = (1..=32).map(|id| job(id, names[id as usize % names.len()])).collect();
    let shown = on_terminal("LANG=C.UTF-8", "", &(HEADER.to_owned() + &rows));
    let starts: Vec<usize> =
        shown.lines().filter_map(|line| Some(line.split_once("COMPLETED")?.0.width())).collect();
    assert_eq!(starts, [32; 32], "{shown}");
}

#[test]
fn a_name_cannot_steer_a_utf8_terminal() {
    let rows = HEADER.to_owned() + &job(1, "a\u{1b}[2J\u{9b}2J\u{202e}b\u{2028}c");
    assert!(on_terminal("LANG=C.UTF-8", "", &rows).contains("job 1 (a?[2J?2J?b?c)"));
}
