//! The questions of those who run the cluster: `site_store`, `syslog`, `rightsize cluster` and `rightsize digest`.

use serde_json::{Value, json};

use crate::harness::{Cluster, Job, Page, Summary, assert_near};

/// The store is on a file system that only `keeper` and the group `operators` can enter. Carol is staff.
const SITE: &str = "groupadd operators; useradd -m -G operators carol; useradd -g lab keeper
    install -d -o keeper -g operators -m 2750 /home/site
    sed -i 's/^PartitionName=main .*/& TRESBillingWeights=CPU=1,GRES\\/gpu=10/' slurm.conf";
const SETTINGS: &str = "site_store = '/home/site'\nsite_store_user = 'keeper'\n";
const SECRET: &str = "hushhush";

fn wait_for_rows(cluster: &Cluster, rows: usize) {
    cluster.wait_until(&format!("test $(cat /home/site/*/*.rows.jsonl | wc -l) = {rows}"));
    cluster.settle();
    cluster.assert_clean();
}

fn staff(cluster: &Cluster, call: &str) -> Value {
    serde_json::from_str(&cluster.user("carol", call).ok()).unwrap()
}

fn submit<'a>(cluster: &'a Cluster, user: &'a str, words: &str) -> Job<'a> {
    cluster.job(user, &cluster.user(user, &format!("sbatch --parsable {words}")).ok())
}

/// Alice's script wastes memory, and she takes the advice. Bob leaves GPUs idle, and has an array.
fn run_jobs(cluster: &Cluster) -> (Job<'_>, Job<'_>) {
    cluster.alice(&format!(
        "cp /usr/local/bin/workload {SECRET}
        printf '#!/bin/bash\n#SBATCH --mem=8G -A physics -G1\ngpu-load 95 5 &\n./{SECRET} hold=150 sleep=5\n' >train.sh"
    ));
    let first = submit(cluster, "alice", &format!("train.sh --key={SECRET}"));
    let idle = cluster.sbatch_as("bob", "-A chemistry -G2 -J $'=idle\\nBcc: alice <b>'", "gpu-load 90 6");
    cluster.user("bob", "printf '#!/bin/bash\nworkload hold=120 sleep=3\n' >sweep.sh; sbatch -A chemistry --mem=16G -a 1-2 sweep.sh").ok();
    cluster.alice(&format!("sbatch --wrap './{SECRET} sleep=1'; srun --mem=100M ./{SECRET} sleep=1"));
    first.records(1);
    let advice = Summary::at_end_of(&first.output()).next_request().join(" ").replace("#SBATCH", "");
    let second = submit(cluster, "alice", &format!("{advice} --rightsize=off train.sh --key={SECRET}"));
    second.records(1);
    wait_for_rows(cluster, 7);
    (first, idle)
}

#[test]
fn oldest_each_question_of_the_staff_is_one_command() {
    let cluster = Cluster::with_programs(&format!("{SITE}\nrsyslogd"));
    cluster.settings(&format!(
        "{SETTINGS}syslog = true\n[digest]\ngpu_hours = 0.0005\ngib_hours = 0.005\nfrom = 'Research Computing <help@login>'\n\
         opening = \"Gr\\u00fc\\u00dfe from the help desk.\\n.\\nWrite to us.\"\n[digest.leaders]\nchemistry = 'carol'"
    ));
    let (first, idle) = run_jobs(&cluster);
    only_staff_can_read_it(&cluster, &idle);
    staff_see_what_the_user_saw(&cluster, &first);
    let report = the_report_ranks_and_follows_the_advice(&cluster, &idle);
    the_log_and_the_export_give_the_same_totals(&cluster, &report);
    the_digest_is_mailed_once(&cluster);
}

fn only_staff_can_read_it(cluster: &Cluster, bobs: &Job<'_>) {
    assert_eq!(
        cluster.root("find /home/site/2* -printf '%u:%g %m\\n' | sort -u"),
        "keeper:operators 2750\nkeeper:operators 640\n"
    );
    assert!(!cluster.holds(&format!("grep -r {SECRET} /home/site /var/log/syslog")));
    // Alice is in the writer's own group, and the top folder may be left open by mistake.
    cluster.root("chmod 2755 /home/site");
    assert_eq!(cluster.alice("cat /home/site/*/* 2>/dev/null || true"), "");
    assert_eq!(cluster.json(&format!("rightsize {} --json", bobs.id))["jobs"][0]["gpus"], json!([]));
    assert_eq!(cluster.json("rightsize cluster --json")["source"], "accounting");
    assert!(
        cluster.user("alice", "rightsize cluster --source site-store").stderr.contains("Permission denied")
    );
}

fn staff_see_what_the_user_saw(cluster: &Cluster, job: &Job<'_>) {
    let told = job.summary();
    told.says(&format!("The peak came from {SECRET}"));
    let seen = Summary::at_end_of(&cluster.user("carol", &format!("rightsize {}", job.id)).ok());
    assert_eq!((seen.findings(), seen.next_request()), (told.findings(), told.next_request()));
    assert_near("the GPU's load", seen.percent("GPU 0"), told.percent("GPU 0"), 0.0);
    seen.says("The peak came from program").lacks(SECRET).lacks("not sampled");
}

fn the_report_ranks_and_follows_the_advice(cluster: &Cluster, idle: &Job<'_>) -> Value {
    let report = staff(cluster, "rightsize cluster --json");
    assert_eq!((&report["source"], &report["total"]["jobs"]), (&json!("site-store"), &json!(7)));
    let worst = &report["rows"][0];
    assert_eq!((&worst["name"], &worst["worst_jobs"][0]), (&json!("bob"), &json!(idle.id.to_string())));
    assert_eq!(report["costliest_findings"][0]["rule"], "unused-gpu");
    let hours = |unit: &str| worst[unit]["held"].as_f64().unwrap();
    assert_near(
        "billing",
        worst["billing_hours"].as_f64().unwrap(),
        hours("core_hours") + 10.0 * hours("gpu_hours"),
        1e-4,
    );

    let memory = &report["advice"]["memory"];
    assert_eq!([&memory["taken"], &memory["runs"], &memory["harmed_runs"]], [1, 1, 0]);
    assert_near("GiB-seconds freed", memory["freed_hours"].as_f64().unwrap() * 3600.0, 7.7 * 5.5, 16.0);
    for (filter, jobs) in
        [("--user alice", 4), ("--account chemistry", 3), ("--partition other", 0), ("--until 1d", 0)]
    {
        assert_eq!(
            staff(cluster, &format!("rightsize cluster {filter} --json"))["total"]["jobs"],
            jobs,
            "{filter}"
        );
    }
    let listed = cluster.user("carol", "rightsize cluster --by account --jobs").ok();
    assert!(
        listed.contains(&format!("\n* {} bob: =idle?Bcc: alice <b>\n", idle.id))
            && listed.contains("Next request: --gpus=1")
    );
    let page = cluster.user("carol", "rightsize cluster --jobs --html -").ok();
    assert!(!page.contains("<b>") && Page::new("staff", &page).print().contains("Advice taken"));
    report
}

fn the_log_and_the_export_give_the_same_totals(cluster: &Cluster, report: &Value) {
    let logged: Value =
        serde_json::from_str(&cluster.root("rightsize cluster --log /var/log/syslog --json")).unwrap();
    assert_eq!([&logged["total"], &logged["advice"]], [&report["total"], &report["advice"]]);

    cluster
        .user(
            "carol",
            "rightsize cluster --export >runs.jsonl; rightsize cluster --export --format csv >runs.csv",
        )
        .ok();
    for file in ["runs.jsonl", "runs.csv", "/home/site/*/*.rows.jsonl"] {
        let hours = if file.starts_with("runs") { "hours" } else { "elapsed_s / 3600" };
        let sums =
            ["gpus", "gpus_used", "gpus_freeable", "cpus_freeable", "memory_used_bytes / 2**30", "billing"];
        let sums = sums.map(|figure| format!("sum({figure} * {hours})")).join(", ");
        let call = format!(
            r#"python3 -c "import duckdb; print(list(duckdb.sql('''select count(*), {sums} from '{file}' ''').fetchone()))""#
        );
        let ours = [
            "jobs",
            "gpu_hours/held",
            "gpu_hours/used",
            "gpu_hours/freeable",
            "core_hours/freeable",
            "gib_hours/used",
            "billing_hours",
        ];
        for (theirs, key) in staff(cluster, &call).as_array().unwrap().iter().zip(ours) {
            assert_near(
                key,
                theirs.as_f64().unwrap(),
                report["total"].pointer(&format!("/{key}")).unwrap().as_f64().unwrap(),
                1e-6,
            );
        }
    }
}

fn the_digest_is_mailed_once(cluster: &Cluster) {
    let printed = cluster.user("carol", "rightsize digest").ok();
    let readers: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("To: ")).collect();
    assert_eq!(readers, ["bob", "carol"], "Alice has already taken the advice");
    assert!(!cluster.holds("ls /var/mail/*"));

    cluster.root("sacctmgr -i add account physics,chemistry; sacctmgr -i add user alice account=physics; sacctmgr -i add coordinator account=chemistry names=alice");
    assert_eq!(cluster.root("rightsize digest --send"), "bob: sent\ncarol: sent\n");
    let again = cluster.root("rightsize digest --send --coordinators");
    assert!(
        again.starts_with("alice: sent\nbob: has had a message") && again.matches("sent").count() == 1,
        "{again}"
    );
    cluster.wait_until("grep -q 'More: ' /var/mail/bob && grep -q 'bob: ' /var/mail/carol && grep -q 'bob: ' /var/mail/alice && ! pgrep exim");
    let mail = cluster.root("cat /var/mail/bob");
    let (headers, body) = mail.split_once("\n\n").unwrap();
    assert!(
        headers.contains("\nFrom: Research Computing <help@login>\n") && !headers.contains("Bcc"),
        "{mail}"
    );
    assert!(
        body.starts_with("Gr\u{fc}\u{df}e from the help desk.\n.\nWrite to us.\n") && !body.contains("\nBcc"),
        "{mail}"
    );
    assert!(body.contains("\n    --gpus=1") && !body.contains("train.sh"), "{mail}");
    let for_array = cluster
        .user("bob", "rightsize history --format sbatch | grep -A3 sweep.sh | grep -o -- '--mem=.*'")
        .ok();
    assert!(body.contains(for_array.trim()), "{mail}");
    assert_eq!(cluster.root("cat /var/mail/* | grep -c '^Subject: '"), "3\n");
}

#[test]
fn a_site_store_that_fails_costs_only_its_record_and_is_logged_and_counted() {
    let cluster = Cluster::with_site(SITE);
    cluster.settings(&format!("{SETTINGS}prometheus_dir = '/tmp'\nsite_store_max_age = '30d'"));
    let run = |rows_after| {
        let job = cluster.sbatch("-w n1", "sleep 1");
        job.summary();
        job.records(1);
        cluster.complaints("n1");
        wait_for_rows(&cluster, rows_after);
        job.id
    };
    let missing = cluster.user("carol", "rightsize cluster --json");
    assert!(missing.status == 1 && missing.stderr.contains("it holds no records"));
    assert!(!cluster.holds("rightsize cluster --json"));
    cluster
        .root("install -d -o keeper /home/site/2020-01-06; touch /home/site/2020-01-06/lab.n1.records.jsonl");
    run(1);
    assert!(!cluster.holds("ls /home/site/2020-01-06"));

    for (fault, cause) in [
        (
            "mount -t tmpfs -o size=4k,uid=keeper,mode=750 none /home/site; head -c 4096 /dev/zero >/home/site/full",
            "No space left",
        ),
        ("mount -t tmpfs -o mode=700 none /home/site", "Permission denied"),
        (
            "mkdir /tmp/hung; chown keeper /tmp/hung; mount -t tmpfs none /home/site; bindfs /tmp/hung /home/site; pkill -STOP -x bindfs",
            "it did not answer in time",
        ),
    ] {
        cluster.node("n1", &fault.replace("uid=keeper", "uid=$(id -u keeper)"));
        let job = run(1);
        cluster.assert_logged(
            "n1",
            &format!("job {job}: no copy went to the site's store: /home/site: {cause}"),
        );
        cluster.node("n1", "pkill -CONT -x bindfs || true; while umount -l /home/site; do :; done");
    }
    run(2);
    let counters = cluster.node("n1", "grep -v ' 0$' /tmp/rightsize-node.prom | grep -v '^#'");
    assert_eq!(
        counters,
        "rightsize_summaries_total{node=\"n1\"} 5\nrightsize_failures_total{node=\"n1\",kind=\"site_store\"} 3\n"
    );
}

#[test]
fn the_silent_trial_shows_staff_everything_even_without_accounting_or_a_home() {
    let cluster = Cluster::with_site(SITE);
    cluster.root("chown root /home/site; chmod g-s /home/site");
    cluster.settings("site_store = '/home/site'\noutput = 'off'");
    cluster.alice("touch .local");
    let job = cluster.sbatch("-N2 --gres=gpu:2 --mem=4G", "srun gpu-load 90 4");
    assert_eq!(job.output(), "");
    cluster.assert_logged("n1", "no record was stored");
    wait_for_rows(&cluster, 1);
    cluster.root("daemon stop slurmdbd");
    let seen = &staff(&cluster, &format!("rightsize {} --json", job.id))["jobs"][0];
    assert!(
        seen["gpus"].as_array().unwrap().len() == 4
            && seen["next_request"].to_string().contains("--gres=gpu:1"),
        "{seen}"
    );
    assert_eq!(staff(&cluster, "rightsize cluster --json")["total"]["measured_jobs"], 1);
}
