//! The decoders of what crosses between processes and nodes.

use std::io::Write;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::advice::{Assessment, Policy};
use crate::format::{decode_message, encode, encode_message};
use crate::model::counters::Reading;
use crate::model::fixtures::{Spec, inventory};
use crate::model::messages::{Message, Report, Reports, TasksEnd};
use crate::model::{NodeReport, NodeUsage, Seconds, StepId, UnixTime};
use crate::sys::clock::Deadline;
use crate::sys::socket;
use crate::testing::{damage, seeded};

const RUN_AGE: Option<Seconds> = Some(Seconds(30.0));

fn delivery(uid: u32, data: &[u8]) -> Vec<u8> {
    [&uid.to_be_bytes(), &(data.len() as u32).to_be_bytes(), data].concat()
}

fn reports(node: &str, as_of: f64, last: bool, content: NodeReport) -> Reports {
    let mut reports = Reports { sent_at: UnixTime(as_of), ..Reports::default() };
    reports.add(7, node.into(), Report { as_of: UnixTime(as_of), last, content });
    reports
}

fn usage() -> NodeUsage {
    Spec::with_gpus(2, &[0.2]).node_usage()
}

#[test]
fn only_roots_whole_deliveries_from_this_run_are_taken() {
    // The sender's clock is far behind, which must not matter.
    let message =
        |waited| encode(&Reports { waited: Seconds(waited), ..reports("n2", 1.0, true, NodeReport::NoStep) });
    let mut held = Reports::default();
    let good = delivery(0, &message(1.0));
    for refused in
        [&delivery(2001, &message(1.0)), &delivery(0, &message(40.0)), &good[..good.len() - 1], &good[..5]]
    {
        assert!(crate::node::reports::merge(&mut held, refused, RUN_AGE).is_err());
    }
    assert_eq!(held, Reports::default());
    crate::node::reports::merge(&mut held, good.as_slice(), RUN_AGE).unwrap();
    assert!(held.has_last(7, "n2"));
}

#[test]
fn a_whole_delivery_is_taken_while_its_connection_stays_open() {
    let folder = tempfile::tempdir().unwrap();
    let listener = socket::listen(&folder.path().join("peers")).unwrap();
    let connection = socket::connect(&folder.path().join("peers")).unwrap();
    socket::send(&connection, &delivery(0, &encode(&reports("n2", 1.0, true, NodeReport::NoStep))), &[])
        .unwrap();
    let mut held = Reports::default();
    let refusals =
        crate::node::reports::receive(&mut held, &listener, RUN_AGE, Deadline::after(Duration::ZERO));
    assert!(refusals.is_empty() && held.has_last(7, "n2"), "{refusals:?}");
}

#[test]
fn a_stream_is_cut_off_at_its_limit() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&[b'x'; 2000]).unwrap();
    let error =
        Deadline::after(Duration::from_secs(60)).read_to_end(reader, 1000, &mut Vec::new()).unwrap_err();
    assert_eq!(error.to_string(), "more than 1000 bytes");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn merging_takes_any_order_and_any_repeats(order in prop::collection::vec(0..4_usize, 0..12)) {
        let sent = [("n1", 1001.0, false), ("n1", 1003.0, false), ("n1", 1002.0, true), ("n2", 1001.0, false)];
        let merged = |order: &[usize]| {
            let mut held = Reports::default();
            for &(node, as_of, last) in order.iter().map(|&index| &sent[index]) {
                crate::node::reports::merge(&mut held, delivery(0, &encode(&reports(node, as_of, last, NodeReport::NoStep))).as_slice(), RUN_AGE).unwrap();
            }
            held
        };
        prop_assert_eq!(merged(&[order, vec![3, 2]].concat()), merged(&[0, 1, 2, 3]));
    }

    #[test]
    fn a_damaged_report_is_refused_whole_or_can_be_summarised(damage in damage()) {
        let mut held = Reports::default();
        let sent = reports("n1", 1001.0, true, NodeReport::Sampled(Box::new(usage())));
        if crate::node::reports::merge(&mut held, delivery(0, &damage.to(encode(&sent))).as_slice(), RUN_AGE).is_err() {
            prop_assert_eq!(&held, &Reports { met_other_release: held.met_other_release, ..Reports::default() });
        }
        for report in held.jobs.into_values().flat_map(std::collections::BTreeMap::into_values) {
            let mut job = Spec::with_gpus(2, &[]).run();
            job.nodes[0].report = report.content;
            let summary = crate::render::summary(&[Assessment::of(job, &inventory(), &Policy::default())]);
            prop_assert!(summary.lines().all(str::is_ascii) && summary.lines().last().unwrap().starts_with("==== end rightsize"));
        }
    }

    #[test]
    fn frames_survive_any_interleaving_and_a_damaged_one_can_be_shown(order in prop::collection::vec(any::<bool>(), 0..40), damage in damage()) {
        let live = crate::model::LiveNode { usage: usage(), cpus: Some(4), now: crate::model::Moment::default() };
        let sent = ["n1", "n2"].map(|node| frames::frame(node, &live));
        let mut lines = sent.each_ref().map(|frame| frame.split_inclusive(|&byte| byte == b'\n'));
        let mut assembler = frames::Assembler::default();
        let mut whole = Vec::new();
        for node in order.into_iter().chain([false, true].repeat(40)) {
            whole.extend(lines[usize::from(node)].next().and_then(|line| assembler.take(line)).map(|(_, frame)| frame.unwrap().usage));
        }
        prop_assert_eq!(whole, [usage(), usage()]);

        if let Some((_, Some(damaged))) = assembler.take(&[b"n1 . ", damage.to(encode(&live)).as_slice()].concat()) {
            let mut job = Spec::with_gpus(2, &[]).run();
            job.nodes[0].report = NodeReport::Sampled(Box::new(damaged.usage));
            let so_far = Assessment { advice: crate::advice::advise_so_far(&job, &Policy::default()), job };
            let shown = crate::render::frame(&[crate::render::Running { so_far, moments: vec![Some(damaged.now)] }]);
            prop_assert!(shown.lines().all(|line| line.len() <= 80 && !line.contains(char::is_control)));
        }
    }

    #[test]
    fn a_damaged_message_is_refused_or_reads_back_the_same(damage in damage()) {
        let end = TasksEnd { step: StepId(3), reading: Reading::default(), slurm_cpu_time: Seconds(0.5), oom_kills: 1, task_failed: false };
        if let Ok(Message::TasksEnded(end)) = decode_message(&damage.to(encode_message(&Message::TasksEnded(end)))) {
            let sent_again = decode_message(&encode_message(&Message::TasksEnded(end.clone())));
            let Ok(Message::TasksEnded(again)) = sent_again else { panic!("{end:?} does not read back") };
            prop_assert_eq!((again.step, again.oom_kills), (end.step, end.oom_kills));
        }
    }
}
