//! Requests in a workflow tool's words, where they rest on what only the plugin sees.

use super::{advise, advise_all, advise_group, hold, numbered, wasteful};
use crate::advice::{Advice, Doubt, Hold, Member, Policy, Unstarted, advise_with, script};
use crate::model::fixtures::{HOUR, Spec, inventory};
use crate::model::{Bytes, JobId, JobState, MemoryRequest, Resource, Run, UnixTime};

fn words(advice: &Advice) -> String {
    advice.tool_request.as_ref().unwrap().text().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn using(peak_gib: u64, asked_gib: u64) -> Spec {
    Spec { peak: Bytes::gib(peak_gib), memory: MemoryRequest::PerNode(Bytes::gib(asked_gib)), ..Spec::new() }
}

fn of_rule(sample: &str, input_mib: Option<u64>, spec: &Spec) -> Run {
    let mut run = spec.run();
    run.submission.comment = Some(format!("rule_align_wildcards_{sample}"));
    run.script.as_mut().unwrap().input_size = input_mib.map(Bytes::mib);
    run
}

fn of_dask(spec: &Spec, workers: &str) -> Run {
    let mut run = spec.run();
    run.submission.script = Some("/tmp/tmpk2j3h4g5.sh".into());
    let command = format!("python -m distributed.cli.dask_worker tcp://10.0.0.1:4 {workers} --nanny");
    run.script = Some(script::facts(command.as_bytes(), &[]));
    run
}

#[test]
fn requests_that_follow_the_input_still_do() {
    let runs = [of_rule("a", Some(100), &using(2, 10)), of_rule("b", Some(1000), &using(8, 100))];
    let expected = "mem_mb: min(max((3072 if input.size_mb <= 1000.05 else 102400), 1842 + 12.3 * input.size_mb) if attempt == 1 else attempt * max(10240,";
    let group = words(&advise_all(runs.clone()).advice);
    assert!(group.contains(expected), "{group}");

    // The small sample's own summary is not held back by the large one, and covers it.
    let summary = advise_with(&[Member::of(runs[1].clone())], &runs[0], &inventory(), &Policy::default());
    assert!(words(&summary).contains(expected) && summary.held_back.is_empty(), "{summary:?}");
}

#[test]
fn an_input_larger_than_any_seen_keeps_what_the_rule_had() {
    // Nearly all of each input is a reference that the samples share.
    let runs = [of_rule("a", Some(3074), &using(1, 8)), of_rule("b", Some(3076), &using(1, 8))];
    let said = words(&advise_all(runs).advice);
    assert!(
        said.contains(" if input.size_mb <= 3076.05 else 8192)") && said.contains("--retries 1"),
        "{said}"
    );
}

#[test]
fn nothing_is_scaled_by_the_size_of_flag_files() {
    let with_flags = |comment: &str| {
        let mut run = of_rule("", None, &using(1, 8));
        run.submission.comment = Some(comment.into());
        run.script.as_mut().unwrap().input_size = Some(Bytes(9));
        words(&advise(&run))
    };
    let only_job = with_flags("rule_merge");
    assert!(
        only_job.contains("(1600 if input.size_mb <= 0.3 else 8192)") && !only_job.contains("* input"),
        "{only_job}"
    );
    assert!(with_flags("rule_merge_wildcards_a").starts_with("Multiply the rule's own mem_mb"));
}

#[test]
fn requests_that_follow_something_else_get_a_factor() {
    let runs = [of_rule("a", Some(1000), &using(2, 10)), of_rule("b", Some(100), &using(8, 100))];
    assert!(words(&advise_all(runs).advice).starts_with("Multiply the rule's own mem_mb by 0.3,"));
}

#[test]
fn a_factor_covers_every_task_and_every_earlier_run_of_an_input() {
    let [large, small] = [using(8, 40), using(2, 40)].map(|spec| of_rule("a", None, &spec));
    assert!(words(&advise_all([large.clone(), small.clone()]).advice).contains("mem_mb by 0.3,"));

    let task = |(index, run): (u32, Run)| Run { id: JobId { array: Some((1, index)), ..run.id }, ..run };
    let tasks: Vec<Run> = (0..).zip(numbered([large, small])).map(task).collect();
    let advice = advise_group(&tasks, Unstarted::None, &inventory()).advice;
    assert!(advice.cuts.memory >= Some(Bytes::gib(12).as_f64()) && words(&advice).contains("mem_mb: min("));
}

#[test]
fn fewer_cores_come_with_the_memory_that_might_follow_them() {
    let spec = Spec { cpus_per_task: 16, ..Spec::new() };
    let with_size = words(&advise(&of_rule("a", Some(1024), &spec)));
    assert!(
        with_size.contains("\"align\": 4") && with_size.contains("attempt * max(8192, 8 * input.size_mb)")
    );
    assert_eq!(
        words(&advise(&of_rule("a", None, &spec))),
        "Set the rule's threads to 4, but do not let its memory shrink with them."
    );
    let mut by_resource = of_rule("a", Some(1024), &spec);
    by_resource.submission.command_line =
        Some("sbatch --wrap=snakemake --resources 'cpus_per_task=16'".into());
    assert!(words(&advise(&by_resource)).contains("set-resources: \"align\": cpus_per_task: 4"));
}

#[test]
fn a_limit_that_leaves_only_room_for_submitits_signal_is_not_called_waste() {
    let mut run = Spec { time_limit: HOUR / 4.0, work: vec![(HOUR / 30.0, 3.5)], ..Spec::new() }.run();
    crate::model::fixtures::known(&mut run.request).signal_lead = Some(HOUR / 40.0);
    let advice = advise(&run);
    assert!(advice.findings.is_empty() && advice.held_back.is_empty(), "{advice:?}");
}

#[test]
fn a_dask_worker_keeps_room_not_to_spill_and_its_time() {
    let closed = Spec { state: JobState::Cancelled, work: vec![(HOUR / 2.0, 3.5)], ..wasteful() };
    let first = of_dask(&closed, "--nthreads 8 --memory-limit 4.00GiB --nworkers 2");
    let group = advise_all([first.clone()]).advice;
    assert!(words(&group).ends_with(r#"job_cpu=4, memory="4096MiB", job_mem="4G","#), "{group:?}");
    assert_eq!(hold(&group, Resource::Memory), Some(Hold::Doubt(Doubt::WorkerLimit)));

    // A summary has the request only once an earlier cluster has shown how the workers differ.
    let summary_beside = |start| {
        let job =
            Run { started_at: UnixTime(first.started_at.0 + start), id: JobId::plain(2), ..first.clone() };
        words(&advise_with(&[Member::of(first.clone())], &job, &inventory(), &Policy::default()))
    };
    assert_eq!([summary_beside(1.0), summary_beside(HOUR.0)], [String::new(), words(&group)]);

    let completed = advise_all([of_dask(&wasteful(), "--nthreads 16 --memory-limit 1.00GiB")]).advice;
    assert_eq!(hold(&completed, Resource::Time), Some(Hold::Doubt(Doubt::WorkerLifetime)));
    assert!(
        words(&completed).contains(r#"memory="1024MiB""#),
        "a limit below the job's memory is not raised"
    );
}
