//! Which program did it: the table of programs, and the findings and the split that go by it.

use serde_json::Value;

use crate::harness::{Cluster, Job, MIB, Page, Summary, assert_near, eventually, is_emulated};

/// Gives the test's one workload the names of several programs.
const NAMES: &str = "for name in align fit plot; do ln -sf $(which workload) $name; done\n";

fn programs(cluster: &Cluster, job: &Job<'_>) -> Vec<Value> {
    job.records(1);
    cluster.json(&format!("rightsize --json {}", job.id))["jobs"][0]["programs"].as_array().unwrap().clone()
}

#[track_caller]
fn figure(programs: &[Value], name: &str, key: &str) -> f64 {
    let row = programs.iter().find(|row| row["name"] == name);
    row.and_then(|row| row[key].as_f64()).unwrap_or_else(|| panic!("{name} has no {key} in {programs:#?}"))
}

#[test]
fn core_stages_are_named_with_their_last_moments_and_add_up_to_the_job() {
    let cluster = Cluster::shared();
    // The first takes its memory only as it ends, and the third is mostly too brief to see.
    let script = "./align until=1.5 sleep=4 hold=300
        ./fit hold=100 sleep=4 until=2.5
        for i in $(seq 60); do workload until=0.02; done
        sleep 3";
    let job = cluster.sbatch("--mem=4G", &format!("{NAMES}{script}"));
    let programs = programs(&cluster, &job);
    assert_near("fit's CPU time", figure(&programs, "fit", "cpu_time_s"), 2.5, 0.25);
    for (name, mib) in [("align", 301.0), ("fit", 101.0)] {
        assert_near(name, figure(&programs, name, "memory_peak_bytes") / MIB, mib, mib * 0.1);
    }
    assert!(figure(&programs, "align", "last_s") <= figure(&programs, "fit", "first_s") + 1.0);
    let all: f64 = programs.iter().map(|row| row["cpu_time_s"].as_f64().unwrap()).sum();
    assert_near("all the rows", all, job.cpu_seconds(), 0.1);
    assert!(is_emulated() || figure(&programs, "other", "cpu_time_s") > 0.4);
    job.summary().says("Stage 1 align").says("Stage 2 fit").says("The peak came from align.");

    let page = Page::new(
        "programs",
        &cluster.alice(&format!("rightsize --html page.html {} >/dev/null; cat page.html", job.id)),
    );
    let seen = page.look(360, true);
    assert_eq!(seen["overflow"], 0, "{seen}");
    let text = page.print();
    assert!(text.find("align").is_some() && text.contains("Programs"), "{text}");
}

#[test]
fn a_pool_is_one_program_whose_shared_pages_count_once_and_nodes_are_merged() {
    let cluster = Cluster::shared();
    let pool = "import os, time
shared = b'x' * (200 << 20)
for worker in range(3):
    if os.fork() == 0:
        own = b'y' * (50 << 20)
        time.sleep(6)
        os._exit(0)
for worker in range(3):
    os.wait()";
    cluster.put("/home/alice/pool.py", pool);
    cluster.put("/home/alice/second.py", pool);
    let on_two_nodes = cluster.sbatch("-N2 --mem=2G", "srun timeout 100 env A=1 python3 -u pool.py");
    let side_by_side = cluster.sbatch("--mem=2G", "python3 pool.py & python3 second.py; wait");
    let alone = cluster.user("alice", "rightsize run --json run.json -- python3 pool.py; cat run.json").ok();

    let merged = programs(&cluster, &on_two_nodes);
    assert_eq!(merged.iter().map(|row| &row["name"]).collect::<Vec<_>>(), ["python pool.py", "other"]);
    assert_near("both nodes", figure(&merged, "python pool.py", "memory_peak_bytes") / MIB, 720.0, 72.0);
    assert_near("a node", figure(&merged, "python pool.py", "fullest_node_peak_bytes") / MIB, 360.0, 36.0);
    let both = programs(&cluster, &side_by_side);
    let alone: Value = serde_json::from_str(&alone).unwrap();
    let alone = alone["jobs"][0]["programs"].as_array().unwrap();
    for (programs, name) in
        [(&both, "python pool.py"), (&both, "python second.py"), (alone, "python pool.py")]
    {
        assert_near(name, figure(programs, name, "memory_peak_bytes") / MIB, 360.0, 36.0);
    }
}

#[test]
fn core_the_program_that_was_killed_is_named_and_no_other() {
    let cluster = Cluster::shared();
    let script = "./align hold=100 sleep=4; ./fit hold=50 sleep=4 hold=400; ./plot hold=100 sleep=3";
    // While the emulator translates the sampler's code, one look can cost all that looking may, and nobody is named.
    let tries = if is_emulated() { 3 } else { 1 };
    let is_named = (0..tries).any(|_| {
        let summary = cluster.sbatch("--mem=300M", &format!("{NAMES}{script}")).summary();
        summary.says("was killed for lack of memory").lacks("(align)").lacks("(plot)");
        summary.text.contains("A process (fit) was killed for lack of memory")
    });
    assert!(is_named);
}

#[test]
fn a_program_that_was_brief_in_a_loop_is_still_measured_to_its_end_when_it_runs_long() {
    let cluster = Cluster::shared();
    let script = "for round in $(seq 6); do ./fit sleep=1.2; done; ./fit until=0.5 sleep=5 hold=300; sleep 2";
    let job = cluster.sbatch("--mem=4G", &format!("{NAMES}{script}"));
    let programs = programs(&cluster, &job);
    assert_near("fit", figure(&programs, "fit", "memory_peak_bytes") / MIB, 301.0, 30.0);
}

#[test]
fn a_brief_child_that_takes_memory_is_found_after_looks_have_moved_apart() {
    let cluster = Cluster::shared();
    let wrapper = "import subprocess, time
time.sleep(41)
for name in ['align', 'fit', 'plot']:
    subprocess.call(['./' + name, 'hold=200', 'sleep=1.3'])
    time.sleep(1.5)";
    cluster.put("/home/alice/wrapper.py", wrapper);
    let job = cluster.sbatch("--mem=4G", &format!("{NAMES}python3 wrapper.py"));
    let programs = programs(&cluster, &job);
    for name in ["align", "fit", "plot"] {
        assert_near(name, figure(&programs, name, "memory_peak_bytes") / MIB, 201.0, 20.0);
    }
}

#[test]
fn busy_ranks_are_not_called_well_sized() {
    let cluster = Cluster::shared();
    // The other tests share the cores, so the ranks may get only a small part of them.
    cluster.settings("[rules.excess-cpus]\nbelow = 0.02");
    let job = cluster.sbatch("-N1 -n2 --mem=300M --time=10", "srun workload hold=90 spin=6");
    job.summary().lacks("well sized").says("Busy ranks may only be waiting for each other");
}

#[test]
fn an_idle_gpu_phase_is_named_and_each_part_of_the_split_runs() {
    let cluster = Cluster::shared();
    let stages = ["./align hold=1200 sleep=8", "gpu-load -m 8000 90 5; ./train -m 2000 60 5"];
    let names = format!("{NAMES}ln -sf $(which gpu-load) train\n");
    let job = cluster.sbatch("--gres=gpu:1 --mem=8G -t 10", &format!("{names}{}", stages.join("\n")));
    job.summary()
        .says("while align ran")
        .says("1. align: --gres=gpu:0")
        .says("The split would free 1 GPU for");
    let programs = programs(&cluster, &job);
    for (name, mib, load) in [("gpu-load", 8000.0, 0.9), ("train", 2000.0, 0.6)] {
        assert_near(name, figure(&programs, name, "gpu_memory_peak_bytes") / MIB, mib, 1.0);
        assert_near(name, figure(&programs, name, "gpu_utilization"), load, 0.1);
    }

    let report = cluster.json(&format!("rightsize --json {}", job.id));
    let parts = report["jobs"][0]["stage_split"].as_array().unwrap();
    assert_eq!(parts.len(), 2);
    let run_part = |(part, script): (&Value, &str)| {
        let options = part["next_request"].as_array().unwrap().iter().map(|option| option.as_str().unwrap());
        cluster.sbatch(
            &format!("--gres=gpu:1 --mem=8G {}", options.collect::<Vec<_>>().join(" ")),
            &format!("set -e\n{script}"),
        )
    };
    for part in parts.iter().zip(stages).map(run_part).collect::<Vec<_>>() {
        assert_eq!(part.outcome(), "COMPLETED 0:0");
        part.summary().lacks("gpu-idle-phase").lacks("excess-memory");
    }
}

#[test]
fn names_reach_only_the_user_and_arguments_nobody() {
    let cluster = Cluster::shared();
    cluster.node("n1", "rm -rf /run/textfile; mkdir /run/textfile");
    cluster.settings("admin_comment = true\nprometheus_dir = '/run/textfile'\ncheckpoint = '1s'");
    cluster.put(
        "/home/alice/<b>private\u{1b}[2J.py",
        "import time; held = b'x' * (80 << 20); print('started', flush=True); time.sleep(6)",
    );
    let job = cluster.sbatch("-w n1 --mem=4G", "python3 *private* --token=$((6 * 7))secret");
    cluster.wait_until("on n1 sh -c 'grep -q private /run/rightsize/*/checkpoint'");
    let metrics = cluster.node("n1", "cat /run/textfile/*");
    job.summary().says("The peak came from python <b>private?[2J.py.");

    cluster.wait_until(&format!("sacct -nPX -j {} -o AdminComment | grep -q ^JS1:", job.id));
    let for_others = cluster
        .user(
            "bob",
            &format!(
                "rightsize --json {0}; sacct -nPX -j {0} -o AdminComment | cut -c5- | base64 -d | gunzip",
                job.id
            ),
        )
        .ok();
    let logs = cluster.root("cat /var/log/slurm/*.log");
    assert!(
        metrics.contains("rightsize_")
            && [metrics, for_others, logs].iter().all(|text| !text.contains("private"))
    );
    let page = cluster.alice(&format!("rightsize --html page.html {} >/dev/null; cat page.html", job.id));
    assert!(page.contains("&lt;b&gt;private") && !page.contains("<b>private"));
    assert!(!job.records(1)[0].to_string().contains("42secret"));
    cluster.node("n1", "rm -rf /run/textfile");
}

#[test]
fn watch_lists_the_programs_and_says_when_growing_memory_will_be_full() {
    let cluster = Cluster::shared();
    let script = "./fit $(yes hold=10 sleep=0.5 | head -n 200) & until [ -e stop ]; do sleep 1; done";
    let job = cluster.sbatch("--mem=2G -t 30", &format!("{NAMES}echo started; {script}"));
    job.wait_for("started");
    let frame = eventually("the warning", || {
        let frame = cluster.alice(&format!("rightsize watch --once {}", job.id));
        frame.contains("[memory-growing]").then_some(frame)
    });
    cluster.alice("touch stop");
    let words = frame.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words.contains("The memory of fit climbed steadily") && words.contains("CPU time Memory fit"),
        "{frame}"
    );
    assert!(
        ["2 minutes", " seconds"].iter().any(|time| words.contains(&format!("{time}. [memory-growing]"))),
        "{frame}"
    );
    assert!(!frame.contains("slurmstepd") && !frame.contains("  true "), "{frame}");
    job.wait();
}

#[test]
fn a_session_gets_figures_and_no_request_however_it_began() {
    let cluster = Cluster::with_site("");
    let request = "--gres=gpu:1 --mem=4G -t 2:00:00";
    cluster.alice("ln -s $(which workload) rsession");
    let batch = [
        cluster.sbatch(request, "./rsession hold=100 sleep=6"),
        cluster.sbatch(&format!("{request} -J sys/dashboard/sys/bc_desktop"), "sleep 6"),
    ];
    let typed = cluster.alice(&format!(
        "script -qec 'srun {request} --pty sleep 6' /dev/null >pty & salloc -Q {request} srun sleep 6 2>salloc; wait; cat pty salloc | tr -d '\\r'"
    ));
    let typed =
        typed.split_inclusive("=\n").filter(|part| !part.contains("==== rightsize: job")).collect::<Vec<_>>();
    assert_eq!(typed.len(), 2);
    for text in batch.iter().map(|job| job.summary().text).chain(typed.into_iter().map(str::to_owned)) {
        let summary = Summary { before: String::new(), text };
        summary.says("This session sat idle for").says("holding 1 GPU").lacks("Next time").lacks("--mem");
        assert_eq!(summary.findings(), ["idle-session"]);
    }
    assert!(!cluster.alice("rightsize history").contains("--mem"));
}

#[test]
fn a_process_that_is_stuck_in_exec_does_not_hold_up_the_sampler() {
    let cluster = Cluster::with_site(
        "chmod 666 /dev/fuse; install -d -o alice /home/real /home/slow; bindfs /home/real /home/slow",
    );
    // The kernel closes the file within `exec`, and waits there for the file system, with `/proc/PID/stat` locked.
    let stuck = "import os, time
file = open('/home/slow/data', 'w')
print('opened', flush=True)
while not os.path.exists('go'): time.sleep(0.1)
os.execv('/bin/true', ['true'])";
    cluster.put("/home/alice/stuck.py", stuck);
    let script = "python3 stuck.py & until [ -e go ]; do sleep 0.1; done; sleep 2; workload hold=200 sleep=3; echo worked; wait";
    let job = cluster.sbatch("-w n1 --mem=1G", script);
    job.wait_for("opened");
    cluster.root("pkill -STOP -x bindfs; touch /home/alice/go");
    job.wait_for("worked");
    let frame = cluster.alice(&format!("rightsize watch --once {}", job.id));
    let is_locked = !cluster.holds("on n1 sh -c 'for file in /proc/[0-9]*/stat; do timeout -s KILL 1 cat $file >/dev/null || [ ! -e $file ] || exit 1; done'");
    cluster.root("pkill -CONT -x bindfs");
    eprintln!("this kernel locks stat during exec: {is_locked}");
    assert!(frame.contains("peak 20"), "{frame}");
    job.summary().lacks("not measured");
}
