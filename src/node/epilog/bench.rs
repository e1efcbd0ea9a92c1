//! `ci/bench merge`: the lead's work for a very large job, from the nodes' messages to the summary's text.

use std::time::Instant;

use super::ending_job::EndingJob;
use super::exchange::Component;
use super::merge::Sources;
use crate::advice::{Assessment, Policy};
use crate::format::encode;
use crate::model::fixtures::{HOUR, Spec, inventory, program};
use crate::model::messages::{Report, Reports};
use crate::model::{Bytes, Measured, NodeReport, Program, Programs, Reason, UnixTime};
use crate::render;

const NODES: usize = 4096;

#[test]
fn merge() {
    // 24 days fill nearly every bucket of every series.
    let mut usage = Spec { work: vec![(HOUR * 580.0, 2.5)], ..Spec::with_gpus(8, &[0.9; 7]) }.node_usage();
    let stage = |number: u32| {
        let hours = f64::from(number) * 58.0..f64::from(number + 1) * 58.0;
        Program {
            gpus: (0..7).collect(),
            ..program(&format!("python stage_{number}.py"), hours, 2.5, Bytes::gib(5))
        }
    };
    usage.programs = Some(Programs { named: (0..10).map(stage).collect(), other_memory_peak: None });
    let names: Vec<String> = (0..NODES).map(|number| format!("n{number:04}")).collect();
    let mut template = Reports::default();
    template.add(
        1,
        "NAME".into(),
        Report { as_of: UnixTime(0.0), last: true, content: NodeReport::Sampled(Box::new(usage)) },
    );
    let template = String::from_utf8(encode(&template)).unwrap();
    let fields = [
        ("JobIDRaw", "1"),
        ("State", "COMPLETED"),
        ("NTasks", "4096"),
        ("CPUsPerTask", "4"),
        ("TresPerNode", "gres:gpu:8"),
        ("AllocTRES", "cpu=16384,mem=32T,node=4096,gres/gpu=32768"),
    ];
    let controller = Measured::Value(fields.map(|(key, value)| (key.to_owned(), value.to_owned())).to_vec());
    let ending = EndingJob { job: 1, node: "n0000".into(), ..EndingJob::default() };

    let start = Instant::now();
    let mut reports = Reports::default();
    for name in &names {
        let data = template.replacen("NAME", name, 1).into_bytes();
        crate::node::reports::merge(
            &mut reports,
            [&[0; 4], &(data.len() as u32).to_be_bytes(), data.as_slice()].concat().as_slice(),
            None,
        )
        .unwrap();
    }
    let sources = Sources {
        ending: &ending,
        origin: None,
        controller: &controller,
        accounting: None,
        silence: Reason::NoReport,
    };
    let job = sources.merge(Component { job: 1, nodes: names }, reports.jobs.remove(&1).unwrap());
    let summary = render::summary(&[Assessment::of(job, &inventory(), &Policy::default())]);
    let took = start.elapsed();

    assert!(summary.contains("4096 of your 32768 GPUs were never used"), "{summary}");
    println!(
        "\n{NODES} nodes of 8 GPUs, {} bytes each: {:.3} s, peak {}",
        template.len(),
        took.as_secs_f64(),
        crate::testing::own_memory("VmHWM")
    );
}
