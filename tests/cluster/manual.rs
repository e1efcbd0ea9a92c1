//! Every command that the manual shows works as it is written. `tests/packages.rs` runs those that build and install.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::harness::Cluster;

/// The lines of fenced shell blocks, and what stands in backticks elsewhere.
fn shown() -> BTreeSet<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut shown = BTreeSet::new();
    for page in pages.chain(["README.md", "packaging/skill/SKILL.md"].map(|name| root.join(name))) {
        for (index, part) in fs::read_to_string(page).unwrap().split("```").enumerate() {
            if let Some(script) = part.strip_prefix("sh\n") {
                shown.extend(script.lines().map(|line| line.split(" #").next().unwrap().trim().to_owned()));
            } else if index % 2 == 0 {
                shown.extend(part.split('`').skip(1).step_by(2).map(str::to_owned));
            }
        }
    }
    shown
}

#[test]
fn oldest_every_command_in_the_manual_runs() {
    // A cluster of its own, whose few job ids cannot be mistaken for the manual's.
    let cluster = Cluster::with_site("");
    let shown = shown();
    let starting = |start: &str| shown.iter().find(|line| line.starts_with(start)).unwrap();
    cluster.root(&format!("groupadd -U alice hpc-staff; {}", starting("install -d")));
    cluster.settings("site_store = '/shared/rightsize'\nsite_store_user = 'slurm'\n[digest]\ngpu_hours = 0\nsendmail = '/bin/true'\nsent_file = '/home/alice/sent'");
    cluster.alice("printf '#!/bin/bash\n#SBATCH --gres=gpu:2 --mem=8G --time=60\ngpu-load 80 4\n' >job.sh");
    let submit = |options: &str| cluster.alice(&format!("sbatch --parsable {options}")).trim().to_owned();
    let job = submit("-A physics --gpu-sample-log=gpu.csv job.sh");
    let array = submit("--array=6-7 --comment=rule_align --wrap 'sleep 3'");
    let parts = submit("-n1 : -n1 --wrap 'sleep 3'");
    cluster.alice("printf '#!/bin/bash\nsleep 3\n' >.command.run");
    submit("-J nf-ALIGN .command.run");
    cluster.settle();
    let running = cluster.sbatch("", "echo started; sleep 900");
    running.wait_for("started");

    let sacct = starting("sacct -P");
    cluster.alice(&format!("{sacct} >saved; rightsize cluster --export >log"));
    let stand_ins = [
        ("watch [JOBID]", format!("watch {}", running.id)),
        ("watch", "watch --once".into()),
        ("--sacct FILE", "--sacct saved".into()),
        ("--gpu-log FILE", "--gpu-log gpu.csv".into()),
        ("LOGFILE", "log".into()),
        ("ACCOUNT", "physics".into()),
        ("PARTITION", "main".into()),
        ("USER", "alice".into()),
        ("FILE", "page.html".into()),
        ("123 124", format!("{job} {array}_6")),
        ("123_", format!("{array}_")),
        ("123+", format!("{parts}+")),
        ("123", job.clone()),
        ("ARRAYID", array),
        ("JOBID", job),
        ("SCRIPT", "job.sh".into()),
        ("RULE", "unused-gpu".into()),
        ("PATH", "/home/alice".into()),
        ("COMMAND", "sleep 1".into()),
    ];
    // `rightsize run` alone is only its name. The comparison needs a GPU node, and `amd.rs` runs it on one.
    let is_run_here = |line: &str| !["rightsize run", "rightsize doctor --compare"].contains(&line);
    let commands: Vec<_> = shown
        .iter()
        .filter(|line| line.split(' ').next() == Some("rightsize") && is_run_here(line))
        .collect();
    assert!(commands.len() > 25, "{commands:?}");
    for command in commands {
        if command.contains("--undo") {
            cluster.alice("cp job.sh other.sh; rightsize fix other.sh 1 --write");
        }
        let filled = stand_ins.iter().fold(command.clone(), |line, (word, value)| line.replace(word, value));
        let run = cluster.user("alice", &filled.replace(['[', ']'], "").replace("...", ""));
        assert_eq!(run.status, 0, "{command}");
    }
    cluster.alice("scancel --me");
}

#[test]
fn systemd_runs_the_digest_as_the_manual_enables_it() {
    let cluster = Cluster::with_site("");
    cluster.settings("[digest]\nsendmail = '/bin/true'");
    let shown = shown();
    for start in ["systemctl link", "systemctl enable"] {
        cluster.node("n1", shown.iter().find(|line| line.starts_with(start)).unwrap());
    }
    assert!(cluster.node("n1", "systemctl list-timers").contains("rightsize-digest.service"));
    let started =
        "systemctl start rightsize-digest.service; systemctl show -P Result rightsize-digest.service";
    assert_eq!(cluster.node("n1", started), "success\n");
}
