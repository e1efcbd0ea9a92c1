//! `ci/bench month`: everything that the sampler keeps, fed a sample a second for 30 days on a simulated clock.

use super::ledger::Ledger;
use super::protocol::{Answer, Glance, Process, Reading, Review, Stretch, Watched};
use super::recorder::When;
use crate::format::encode;
use crate::measure::host::census::Census;
use crate::measure::host::cpu::CpuRecorder;
use crate::measure::host::inspector::Inspection;
use crate::measure::host::memory::MemoryRecorder;
use crate::measure::host::reads::Calls;
use crate::model::counters::MemoryReading;
use crate::model::fixtures::Spec;
use crate::model::{Bytes, GpuSharing, Measured, NodeUsage, Seconds, Source};
use crate::testing::own_memory;

const DAY: u32 = 86_400;

fn reading(second: u32, noise: u32) -> Reading {
    let load = (noise % 101) as f32 / 100.0;
    let review = || Review {
        history: vec![Stretch { seconds: 1.0, load }; 5],
        fault_codes: vec![(noise % 120).into()],
        ..Review::default()
    };
    Reading {
        glance: Glance {
            load: Ok(load),
            is_mean: false,
            memory_bytes: Ok(Bytes::mib((noise % 80_000).into()).0),
            memory_activity: Some(load / 3.0),
            power_w: Some((noise % 400) as f32),
            celsius: Some(noise % 90),
            lost: false,
        },
        energy_mj: Some(u64::from(second) * 200_000),
        processes: Some(vec![Process { id: noise, memory_bytes: None }]),
        review: second.is_multiple_of(5).then(|| Box::new(review())),
    }
}

#[test]
fn month() {
    let devices = Spec::with_gpus(8, &[]).node_usage().gpus.value().unwrap().clone();
    let watched = |identity| Watched {
        identity,
        sharing: GpuSharing::Exclusive,
        through_server: false,
        sums_memory: false,
        guessed: false,
    };
    let mut new_devices: Vec<_> = devices.into_iter().map(|gpu| watched(gpu.identity)).collect();
    let mut gpus = Ledger::default();
    let mut cpu = CpuRecorder::new();
    let mut inspection = Inspection::default();
    let mut memory = MemoryRecorder::new();
    let mut cpu_time = Seconds::ZERO;
    println!();
    for second in 1..=30 * DAY {
        let now = Seconds(second.into());
        let noise = second.wrapping_mul(2_654_435_761) >> 8;
        let readings = (0..8).map(|gpu| reading(second, noise + gpu)).collect();
        gpus.record(
            Answer {
                watched: None,
                new_devices: std::mem::take(&mut new_devices),
                readings,
                earlier: Vec::new(),
            },
            When { now, interval: Seconds(1.0) },
            Seconds::ZERO,
            Vec::new,
        );
        // The sampler passes these on to the table of programs after each answer.
        gpus.holdings.clear();
        cpu_time += Seconds((noise % 128).into());
        cpu.tick(now, cpu_time);
        inspection.count_threads(Census { runnable: noise % 5000, blocked: noise % 2 }, Seconds(1.0));
        memory.record(
            &MemoryReading { usage: Bytes::kib(noise.into()), ..MemoryReading::default() },
            now,
            true,
        );
        memory.tick(now);
        if second % 600 == 0 {
            let saved = encode(&NodeUsage {
                gpus: Measured::Value(gpus.usage(None)),
                cpu: Measured::Value(cpu.usage(Source::Cgroup, cpu_time, inspection.threads())),
                memory: Measured::Value(memory.usage(&Inspection::default(), Calls::default())),
                ..Spec::new().node_usage()
            })
            .len();
            if [DAY / 24, DAY, 7 * DAY, 30 * DAY].contains(&second) {
                println!(
                    "after {now}: anonymous memory {} KiB, checkpoint {saved} bytes",
                    own_memory("RssAnon").0 / 1024
                );
            }
        }
    }
    assert!(gpus.usage(None).iter().all(|gpu| gpu.sampled > Seconds(f64::from(30 * DAY - 2))));
}
