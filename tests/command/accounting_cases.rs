//! Kinds of fault that other tools have had with accounting data, each with its right answer.

use std::io::Write;

use base64::Engine as _;
use serde_json::{Value, json};

use crate::{GIB, jobs, rules, sacct};

/// Gives each row of a case a completed hour, where the case is about something else.
fn completed(rows: &str) -> Value {
    let (header, rows) = rows.split_once('\n').unwrap();
    let rows: Vec<String> = rows.lines().map(|row| format!("{row}|COMPLETED|01:00:00|00:59:00\n")).collect();
    jobs(format!("{header}|State|Elapsed|TotalCPU\n{}", rows.concat())).remove(0)
}

fn column(jobs: &[Value], path: &str) -> Value {
    jobs.iter().map(|job| job.pointer(path).unwrap().clone()).collect()
}

#[test]
fn reqmem_per_core_per_node_or_in_all() {
    let jobs = jobs("JobID|AllocCPUS|NNodes|ReqMem\n101|8|2|500Mc\n102|8|2|4Gn\n103|10|1|10G\n");
    assert_eq!(column(&jobs, "/memory/allocated_bytes"), json!([4000_u64 << 20, 8 * GIB, 10 * GIB]));
    assert_eq!(
        completed("JobID|AllocCPUS|ReqMem|MaxRSS\n103|10|10G|\n103.batch|10||6G")["memory"]["efficiency"],
        0.6
    );
}

#[test]
fn reqmem_zero_empty_or_a_marker() {
    let with = |tres: &str| {
        completed(&format!("JobID|ReqMem|AllocTRES|MaxRSS\n104|0n|{tres}|\n104.batch|0n|{tres}|16G"))["memory"].clone()
    };
    assert_eq!(with("cpu=4,mem=64G,node=1")["efficiency"], 0.25);
    assert_eq!(
        (&with("cpu=4")["peak_bytes"], &with("cpu=4")["efficiency"]),
        (&json!(16 * GIB), &Value::Null)
    );
    let jobs = jobs(
        "JobID|AllocCPUS|ReqMem\n105|2|\n106|2|0?\n107|2|9223372036854777856\n108|2|18446744073709551615\n109|2|16E\n110|2|16?\n111|2|16?n\n112|2|18446744073709551616.00M\n",
    );
    assert_eq!(
        column(&jobs, "/memory/allocated_bytes"),
        json!([null, null, 4 * GIB, null, null, null, null, null])
    );
}

#[test]
fn maxrss_is_one_tasks_peak() {
    let even = completed("JobID|NTasks|ReqMem|MaxRSS\n108||8G|\n108.batch|1||10M\n108.0|4||1536M");
    assert_eq!((&even["memory"]["efficiency"], &even["next_request"]), (&json!(0.75), &json!([])));
    let uneven = completed("JobID|NTasks|ReqMem|MaxRSS|TRESUsageInTot\n109||16G||\n109.0|4||6G|mem=9G");
    assert_eq!(uneven["memory"]["efficiency"], 0.5625);
    let uncounted = completed("JobID|ReqMem|MaxRSS\n1|16G|\n1.0||1G");
    assert_eq!((&uncounted["memory"]["peak_bytes"], &uncounted["next_request"]), (&Value::Null, &json!([])));
}

#[test]
fn steps_add_up_only_while_they_overlap() {
    let peak = |second_starts: &str| {
        let rows = format!(
            "JobID|NTasks|ReqMem|MaxRSS|Start|End\n110||20G||2025-01-01T00:00:00|2025-01-01T02:00:00\n\
             110.0|1||6G|2025-01-01T00:00:00|2025-01-01T01:00:00\n110.1|1||7G|2025-01-01T{second_starts}|2025-01-01T02:00:00\n"
        );
        jobs(rows)[0]["memory"]["peak_bytes"].clone()
    };
    assert_eq!(["01:00:00", "00:30:00"].map(peak), [7 * GIB, 13 * GIB]);
}

#[test]
fn a_timeouts_batch_step_is_cancelled() {
    let rows = "JobID|State|Elapsed|Timelimit|ReqMem|MaxRSS\n112|TIMEOUT|02:00:18|02:00:00|8G|\n112.batch|CANCELLED|02:00:20|||4G\n";
    let job = &jobs(rows)[0];
    assert_eq!(
        (&job["state"], &job["memory"]["efficiency"], &job["elapsed_s"]),
        (&json!("TIMEOUT"), &json!(0.5), &json!(7218))
    );
    assert_eq!((rules(job), &job["next_request"]), (vec!["timeout"], &json!(["--time=04:00:00"])));
}

#[test]
fn maxrss_may_be_file_cache() {
    let job = completed("JobID|ReqMem|MaxRSS\n1|32G|\n1.batch||31G");
    assert_eq!((rules(&job), &job["memory"]["certainty"]), (vec![], &json!("rough")));
    assert!(job["notes"][0].as_str().unwrap().contains("can include file cache"));
}

#[test]
fn usage_that_was_never_gathered_is_unknown() {
    for (cpu, memory) in [("", ""), ("00:00:00", "0"), ("", "18014398509481982K")] {
        let rows = format!(
            "JobID|State|Elapsed|AllocCPUS|TotalCPU|ReqMem|MaxRSS\n113|COMPLETED|03:00:00|8|{cpu}|16G|\n113.batch|COMPLETED|03:00:00|8|{cpu}||{memory}\n"
        );
        let job = &jobs(&rows)[0];
        assert_eq!(
            (&job["cpu"]["time_s"], &job["memory"]["peak_bytes"], rules(job)),
            (&Value::Null, &Value::Null, vec![])
        );
        assert!(sacct(rows, &[]).words().contains("Memory 16 GiB not measured"));
    }
}

#[test]
fn cpu_time_that_is_zero_or_impossible() {
    let zero = jobs(
        "JobID|AllocCPUS|Elapsed|TotalCPU|TRESUsageInTot\n114|4|01:00:00|00:00:00|\n114.batch|4|01:00:00|00:00:00|cpu=03:00:00,mem=1G\n",
    );
    assert_eq!(zero[0]["cpu"]["efficiency"], 0.75);
    let impossible =
        &jobs("JobID|State|AllocCPUS|Elapsed|TotalCPU\n115|COMPLETED|2|00:30:00|1-06:00:00\n")[0];
    assert_eq!((&impossible["cpu"]["efficiency"], rules(impossible)), (&json!(30.0), vec![]));
    assert!(impossible["notes"][0].as_str().unwrap().contains("suspect"));
}

#[test]
fn many_nodes_of_which_only_the_first_worked() {
    let rows = "JobID|NNodes|AllocCPUS|Elapsed|TotalCPU\n116|4|64|01:00:00|16:00:00\n116.batch|1|16|01:00:00|16:00:00\n";
    assert_eq!(jobs(rows)[0]["cpu"]["efficiency"], 0.25);
    let text = sacct(rows, &[]).words();
    assert!(
        text.contains("(3 of 4 nodes); the other cores were 100% busy")
            && text.contains("outside Slurm is not seen"),
        "{text}"
    );
}

#[test]
fn hardware_threads_double_the_allocation() {
    let job = &jobs(
        "JobID|State|ReqCPUS|AllocCPUS|Elapsed|TotalCPU|MaxRSS\n117|COMPLETED|1|2|01:00:00|00:59:24|\n117.batch|COMPLETED|1|2|01:00:00|00:59:24|1G\n",
    )[0];
    assert_eq!((&job["cpu"]["efficiency"], rules(job)), (&json!(0.495), vec![]));
}

#[test]
fn a_time_limit_that_is_a_word() {
    let jobs = jobs("JobID|Elapsed|Timelimit\n119|02:00:00|UNLIMITED\n120|02:00:00|Partition_Limit\n");
    assert_eq!(
        (column(&jobs, "/elapsed_s"), column(&jobs, "/time_limit_s")),
        (json!([7200, 7200]), json!([null, null]))
    );
}

#[test]
fn cancelled_before_it_started() {
    let text = sacct("JobID|State|Start|End|Elapsed|NodeList\n121|CANCELLED by 4242|None|2025-01-01T10:00:00|00:00:00|None assigned\n", &[]).ok();
    assert_eq!(
        text.lines().skip(1).take_while(|line| !line.starts_with("====")).collect::<String>(),
        "CANCELLED, and never ran."
    );
}

#[test]
fn the_delimiter_or_a_line_break_in_free_text() {
    let job = &jobs("JobID|JobName|State|Elapsed\n122|zcat a | wc|COMPLETED|00:10:00\n")[0];
    assert_eq!(
        (&job["name"], &job["state"], &job["elapsed_s"]),
        (&json!("zcat a | wc"), &json!("COMPLETED"), &json!(600))
    );
    assert_eq!(jobs("JobID|JobName|State\n1|two\nlines|FAILED\n")[0]["name"], "two\nlines");
    assert_eq!(jobs("JobID|JobName|NNodes\n1|a|b\nc|1\n")[0]["name"], "a|b\nc");
    assert_eq!(
        jobs("JobID|JobName|NNodes|SubmitLine|State\n1|a|b|1|sbatch -J a|b|FAILED\n")[0]["name"],
        "a|b"
    );
    let ambiguous = sacct("JobID|JobName|WorkDir|State\n122|a|b|c|COMPLETED\n", &[]);
    assert!(
        ambiguous.status == 0
            && ambiguous.stderr.contains("line 2: a field holds the delimiter, and which one is ambiguous")
    );
}

#[test]
fn an_arrays_range_counts_its_tasks_and_no_time() {
    let group =
        &sacct("JobID|State|Elapsed\n125_1|COMPLETED|00:10:00\n125_[2-50%5]|PENDING|00:00:00\n", &["--json"])
            .json()["groups"][0];
    assert_eq!(
        (&group["states"], &group["elapsed_s"]["mean"]),
        (&json!({"COMPLETED": 1, "PENDING": 49}), &json!(600.0))
    );
}

#[test]
fn raw_ids_differ_from_task_ids() {
    let named = |id| {
        column(
            sacct("JobID|JobIDRaw\n126_1|127\n126_2|126\n", &["--json", id]).json()["jobs"]
                .as_array()
                .unwrap(),
            "/id",
        )
    };
    assert_eq!(
        ["127", "126_2", "126"].map(named),
        [json!(["126_1"]), json!(["126_2"]), json!(["126_1", "126_2"])]
    );
}

#[test]
fn heterogeneous_components_are_judged_apart() {
    let rows = "JobID|JobIDRaw|AllocCPUS|Elapsed|TotalCPU\n128+0|128|2|01:00:00|02:00:00\n128+1|129|8|01:00:00|02:00:00\n";
    assert_eq!(column(&jobs(rows), "/cpu/efficiency"), json!([1.0, 0.25]));
    assert!(sacct(rows, &[]).ok().contains("Over all components, 40% of the cores were busy."));
    assert_eq!(sacct(rows, &["--json", "128+1"]).json()["jobs"][0]["id"], "128+1");
}

#[test]
fn a_requeued_jobs_runs_are_counted_alone() {
    let jobs = jobs(
        "JobID|State|AllocCPUS|Elapsed|TotalCPU\n130|REQUEUED|1|01:00:00|00:54:00\n130.batch|FAILED|1|01:00:00|00:54:00\n\
         130|COMPLETED|1|00:30:00|00:15:00\n130.batch|COMPLETED|1|00:30:00|00:15:00\n",
    );
    assert_eq!(
        (column(&jobs, "/cpu/efficiency"), column(&jobs, "/elapsed_s")),
        (json!([0.9, 0.5]), json!([3600, 1800]))
    );
}

#[test]
fn a_recycled_id_means_its_latest_job() {
    let rows = "JobID|User|State|Start|End\n131|bob|COMPLETED|2018-03-01T09:00:00|2018-03-01T10:00:00\n131|ann|FAILED|2025-01-01T00:00:00|2025-01-01T01:00:00\n";
    assert_eq!(
        column(sacct(rows, &["--json", "131"]).json()["jobs"].as_array().unwrap(), "/user"),
        json!(["ann"])
    );
}

#[test]
fn json_of_either_shape_after_a_banner() {
    for (state, limit, step) in [
        (json!("FAILED"), json!(90), json!("batch")),
        (json!(["FAILED"]), json!({"set": true, "infinite": false, "number": 90}), json!("7.batch")),
    ] {
        let usage = json!({"requested": {"total": [{"type": "mem", "count": GIB}, {"type": "cpu", "count": 30_000}]}, "consumed": {"total": [{"type": "mem", "count": 5}]}});
        let job = json!({"job_id": 7, "state": {"current": state}, "time": {"elapsed": 60, "limit": limit}, "steps": [{"step": {"id": step}, "tres": usage}]});
        let job = &jobs(format!("Welcome to the cluster!\n\n{:#}", json!({"meta": {}, "jobs": [job]})))[0];
        assert_eq!((&job["state"], &job["time_limit_s"]), (&json!("FAILED"), &json!(5400)));
        assert_eq!((&job["memory"]["peak_bytes"], &job["cpu"]["time_s"]), (&json!(GIB), &json!(30.0)));
    }
}

#[test]
fn gpus_are_counted_once_and_their_absence_proves_nothing() {
    let jobs = jobs(
        "JobID|AllocTRES\n1|gres/gpu:a100=2\n2|gres/gpu:a100=2,gres/gpu=2\n3|gres/gpu:a100=1,gres/gpu:v100=2\n4|node=2,gres/gpu=4\n5|cpu=1\n",
    );
    assert_eq!(column(&jobs, "/gpus_allocated"), json!([2, 2, 3, 4, null]));
}

#[test]
fn gpuutil_is_a_sum_of_peaks() {
    let rows = |percent| {
        format!(
            "JobID|NTasks|AllocTRES|TRESUsageInTot\n133.batch|1|gres/gpu=2|gres/gpumem=20G,gres/gpuutil={percent}\n"
        )
    };
    assert_eq!(
        jobs(rows(170))[0]["accounted_gpu_peaks"],
        json!({"utilization": 0.85, "memory_bytes": 10 * GIB})
    );
    assert!(sacct(rows(170), &[]).words().contains("peaks of 85% busy and 10 GiB each"));
    assert_eq!(jobs(rows(0))[0]["accounted_gpu_peaks"]["utilization"], Value::Null);
}

fn with_jobstats(json: &[u8]) -> String {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(json).unwrap();
    let comment = base64::engine::general_purpose::STANDARD.encode(packer.finish().unwrap());
    format!(
        "JobID|State|Elapsed|NodeList|AllocTRES|AdminComment\n1|COMPLETED|01:00:00|a1|cpu=2,mem=16G,gres/gpu=1|JS1:{comment}\n"
    )
}

#[test]
fn a_jobstats_comment_gives_gpu_figures() {
    let node = json!({"cpus": 2, "total_time": 5400, "total_memory": 16 * GIB, "used_memory": GIB,
        "gpu_utilization": {"3": 12.5}, "gpu_used_memory": {"3": 2 * GIB}, "gpu_total_memory": {"3": 40 * GIB}});
    let job = &jobs(with_jobstats(
        json!({"total_time": 3600, "gpus": 1, "nodes": {"a1": node}}).to_string().as_bytes(),
    ))[0];
    assert_eq!((&job["cpu"]["efficiency"], &job["gpus"][0]["utilization"]), (&json!(0.75), &json!(0.125)));
    assert_eq!(
        (rules(job), &job["next_request"]),
        (vec!["gpu-waiting", "excess-memory"], &json!(["--mem=2G"]))
    );

    let bomb = sacct(with_jobstats(&vec![b' '; 20 << 20]), &[]);
    assert!(bomb.status == 0 && bomb.stderr.contains("more than the limit of 4 MiB"), "{}", bomb.stderr);
    let without_figures = sacct("JobID|AdminComment\n1|JS1:Short\n2|JS1:None\n3|other\n", &[]);
    assert!(
        without_figures.status == 0 && !without_figures.stderr.contains("JS1"),
        "{}",
        without_figures.stderr
    );
}
