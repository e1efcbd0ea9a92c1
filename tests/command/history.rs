//! `rightsize history` and its formats.

use crate::{feed, rightsize};

fn history(format: &str, jobs: &[(&str, &str, u32)]) -> crate::Printed {
    let rows = |(id, (name, comment, gib)): (u32, &(&str, &str, u32))| {
        format!(
            "{id}|{name}|{comment}|COMPLETED|01:00:00|08:00:00|cpu=2,mem=32G|01:50:00|\n{id}.batch|batch||COMPLETED|01:00:00|||01:50:00|{gib}G\n"
        )
    };
    let rows: String = (1..).zip(jobs).map(rows).collect();
    feed(
        rightsize(&["history", "--sacct", "-", "--format", format]),
        format!("JobID|JobName|Comment|State|Elapsed|Timelimit|AllocTRES|TotalCPU|MaxRSS\n{rows}"),
    )
}

#[test]
fn one_request_covers_each_group() {
    let jobs = [("train", "", 2), ("plot", "", 30), ("train", "", 3)];
    let expected = "# name plot (1 run)\n#SBATCH --time=01:30:00\n\n# name train (2 runs)\n#SBATCH --mem=6G\n#SBATCH --time=01:30:00\n";
    assert_eq!(history("sbatch", &jobs).ok(), expected);
    assert!(history("text", &jobs).words().contains("Memory 32 GiB 2 GiB 2.5 GiB 3 GiB"));
    let json = history("json", &jobs).json();
    assert_eq!(
        (json["jobs"].as_array().unwrap().len(), &json["groups"][1]["next_request"][0]),
        (3, &"--mem=6G".into())
    );
}

#[test]
fn names_stay_text_in_cells_and_config() {
    assert!(history("csv", &[("=cmd(\"a\",1)", "", 2)]).ok().contains("\nname,\"'=cmd(\"\"a\"\",1)\",1,0,"));
    assert!(
        history("sbatch", &[("a\n#SBATCH --evil", "", 2)])
            .ok()
            .starts_with("# name a?#SBATCH --evil (1 run)\n")
    );
}
