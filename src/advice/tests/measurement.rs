//! Memory that a job needs although its peak leaves it out.

use super::{advise, advise_on, hold, request, request_on, rules};
use crate::advice::{Doubt, Hold};
use crate::model::fixtures::{HOUR, Spec, known};
use crate::model::{Bytes, FileNeed, Inventory, IoUsage, MemoryRequest, MemoryUsage, Resource, Run};

fn holding(mib: u64) -> Spec {
    Spec { memory: MemoryRequest::PerNode(Bytes::gib(16)), peak: Bytes::mib(mib), ..Spec::new() }
}

fn with(mib: u64, change: impl FnOnce(&mut MemoryUsage)) -> Run {
    holding(mib).run_with(|usage| change(known(&mut usage.memory)))
}

#[test]
fn no_cut_goes_below_min_memory() {
    assert_eq!(request(&holding(3).run()), "--mem=500M");
}

#[test]
fn mapped_and_reread_files_are_need_whoever_cached_them() {
    let mapped = FileNeed { mapped: Bytes::mib(1500), ..FileNeed::default() };
    let reread = FileNeed { reread: Bytes::mib(1000), ..FileNeed::default() };
    for (files, expected) in [(mapped, "--mem=3G"), (reread, "--mem=1200M")] {
        for charged in [Bytes::ZERO, files.mapped + files.reread] {
            let mut job = with(30, |memory| {
                memory.files = Some(files);
                memory.cache_peak = Some(charged);
                memory.reread_cache = charged;
            });
            if let crate::model::NodeReport::Sampled(usage) = &mut job.nodes[0].report {
                usage.io = Some(IoUsage::default());
            }
            assert_eq!(request(&job), expected);
        }
    }
}

#[test]
fn reads_that_no_file_explains_keep_room() {
    let advice = advise(&with(30, |memory| memory.files.as_mut().unwrap().untraced_reads = Bytes::gib(8)));
    assert_eq!(
        (advice.options(), hold(&advice, Resource::Memory)),
        (vec!["--mem=5G".into()], Some(Hold::Doubt(Doubt::UntracedReads)))
    );
}

#[test]
fn reads_that_fit_in_the_peak_are_input_that_was_loaded() {
    let advice = advise(&with(600, |memory| memory.files.as_mut().unwrap().untraced_reads = Bytes::mib(400)));
    assert_eq!((advice.options(), hold(&advice, Resource::Memory)), (vec!["--mem=900M".into()], None));
}

#[test]
fn kernel_memory_is_need() {
    assert_eq!(request(&with(500, |memory| memory.kernel = Some(Bytes::mib(500)))), "--mem=1500M");
}

#[test]
fn a_job_that_writes_much_keeps_room_for_write_back() {
    let job = holding(100).run_with(|usage| {
        usage.io = Some(IoUsage { written: Bytes::gib(50), ..IoUsage::default() });
        // The node was short of memory, and let little of it stay in the cache.
        known(&mut usage.memory).cache_peak = Some(Bytes::mib(300));
    });
    assert_eq!(request(&job), "--mem=1200M");
}

#[test]
fn a_peak_without_a_high_water_mark_gets_the_larger_headroom() {
    assert_eq!(request(&with(900, |memory| memory.lacks_high_water_mark = true)), "--mem=1800M");
}

#[test]
fn a_site_that_enforces_part_of_the_request_is_asked_for_more() {
    assert_eq!(request(&with(1024, |memory| memory.limit = Some(Bytes::gib(8)))), "--mem=3G");
}

#[test]
fn huge_pages_and_other_limits_bar_a_cut() {
    let huge = advise(&with(100, |memory| memory.huge_pages = Some(Bytes::gib(4))));
    let virtual_limit = advise_on(&holding(100).run(), |inventory| inventory.site.limits_other_memory = true);
    for (advice, doubt) in [(huge, Doubt::HugePages), (virtual_limit, Doubt::OtherMemoryLimit)] {
        assert_eq!(
            (rules(&advice).len(), advice.options().len(), hold(&advice, Resource::Memory)),
            (0, 0, Some(Hold::Doubt(doubt)))
        );
    }
}

#[test]
fn memory_for_each_cpu_goes_by_the_threads_that_the_job_may_use() {
    let two_threads = |inventory: &mut Inventory| inventory.partitions[0].shapes[0].threads_per_core = 2;
    let spec = Spec { memory: MemoryRequest::PerCpu(Bytes::gib(4)), peak: Bytes::mib(1536), ..Spec::new() };
    let mut job = spec.run();
    job.allocation.cpus = Some(8);
    known(&mut job.request).threads_per_core = Some(1);
    assert_eq!(request_on(&job, two_threads), "--mem-per-cpu=600M");

    let mut on_gpus = Spec { work: vec![(HOUR, 0.9)], ..Spec::with_gpus(2, &[0.9]) }.run();
    on_gpus.allocation.cpus = Some(8);
    known(&mut on_gpus.request).threads_per_core = Some(1);
    assert_eq!(request_on(&on_gpus, two_threads), "--gres=gpu:a100:1 --cpus-per-task=2");
}
