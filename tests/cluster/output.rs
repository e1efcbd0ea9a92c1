//! The summary lands once, at the end of the file that the job wrote, and nowhere else.

use crate::harness::{Cluster, Summary};

#[test]
fn it_ends_the_right_file_whatever_its_name() {
    let cluster = Cluster::shared();
    cluster.alice("mkdir -p 'my logs' work/logs");
    let cases = [
        ("", "", "slurm-ID.out"),
        ("-J train -o %x-%j-%N.log", "", "train-ID-n1.log"),
        ("-D work -o logs/../relative.out", "", "work/relative.out"),
        ("-o 'my logs/with spaces.out'", "", "my logs/with spaces.out"),
        ("-o before.out", "mv before.out work/after.out; echo decoy >before.out", "work/after.out"),
    ];
    let jobs = cases.map(|(options, script, _)| {
        cluster.sbatch(&format!("-w n1 {options}"), &format!("echo hello; {script}"))
    });
    for (job, (.., name)) in jobs.iter().zip(cases) {
        let summary = Summary::at_end_of(&job.file(&name.replace("ID", &job.id.to_string())));
        assert_eq!(summary.says(&format!("job {}", job.id)).before, "hello\n");
    }
    assert_eq!(cluster.alice("cat before.out"), "decoy\n");
}

#[test]
fn an_unfinished_last_line_is_ended_first() {
    let cluster = Cluster::shared();
    assert_eq!(
        cluster.sbatch("", r"printf '\e[32m50%%\rcaf\xe9'").summary().before,
        "\x1b[32m50%\rcaf\u{fffd}\n"
    );
}

#[test]
fn what_is_not_the_jobs_text_file_is_left_alone() {
    let cluster = Cluster::shared();
    cluster.alice("echo precious >victim; mkfifo pipe; setsid -f timeout 120 sh -c 'cat pipe >from-pipe; touch pipe-closed' >/dev/null 2>&1");
    let jobs = [
        ("-o /dev/null", "echo hello"),
        ("-o pipe", "echo hello"),
        ("-o deleted.out", "rm deleted.out"),
        ("-o binary.out", "echo hello | gzip"),
        ("-o swapped.out", "rm swapped.out; ln -s victim swapped.out"),
    ]
    .map(|(options, script)| cluster.sbatch(options, script));
    for job in &jobs {
        assert_eq!(job.outcome(), "COMPLETED 0:0");
        job.records(1);
    }
    cluster.wait_until("test -e /home/alice/pipe-closed");
    assert_eq!(
        cluster.alice("cat from-pipe victim; zcat binary.out; test ! -e deleted.out -a -c /dev/null"),
        "hello\nprecious\nhello\n"
    );
    cluster.alice("echo hello | gzip | cmp - binary.out");
    let log = cluster.complaints("n?");
    assert_eq!((log.matches("was deleted").count(), log.lines().count()), (2, 2), "{log}");
}

#[test]
fn it_goes_where_the_job_or_the_site_says() {
    let cluster = Cluster::shared();
    let landed = |options: &str| {
        let job = cluster.sbatch(&format!("-o out -e err {options}"), "true");
        job.records(1);
        (Summary::count_in(&job.file("out")), Summary::count_in(&job.file("err")))
    };
    assert_eq!(["", "--rightsize=stderr", "--rightsize=off"].map(landed), [(1, 0), (0, 1), (0, 0)]);
    cluster.settings("output = 'stderr'");
    assert_eq!(landed(""), (0, 1));
    cluster.settings("output = 'off'");
    assert_eq!(["", "--rightsize=stdout"].map(landed), [(0, 0), (1, 0)]);
}
