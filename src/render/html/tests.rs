use super::*;
use crate::advice::Policy;
use crate::model::fixtures::{HOUR, Spec, inventory, known, series};
use crate::model::{Run, Seconds};

fn page_of(job: Run) -> String {
    page(&[Section::Job(Box::new(Assessment::of(job, &inventory(), &Policy::default())))])
}

#[test]
fn five_hundred_and_twelve_restless_gpus_over_thirty_days_stay_under_a_megabyte() {
    let month = HOUR * 720.0;
    let spec = Spec {
        nodes: 64,
        work: vec![(month, 3.0)],
        time_limit: month * 1.2,
        ..Spec::with_gpus(8, &[0.5; 8])
    };
    // Neighbouring cells of the heat map seldom have the same shade, which is what costs the most.
    let restless = series((0..64).map(|slot| (month / 64.0, f64::from(slot * 2 % 5) / 5.0 + 0.1)));
    let mut job = spec.run();
    for node in &mut job.nodes {
        let crate::model::NodeReport::Sampled(usage) = &mut node.report else { panic!() };
        for gpu in known(&mut usage.gpus) {
            gpu.utilization_series = restless.clone();
        }
    }
    let page = page_of(job);
    assert_eq!(page.matches("aria-label=\"The GPUs of ").count(), 64);
    assert!(page.matches("h1M").count() > 10_000 && page.len() < 1_000_000, "{} bytes", page.len());
}

#[test]
fn an_idle_phase_is_shaded_and_an_unmeasured_one_is_a_gap() {
    let shaded = |phases: Vec<(Seconds, f64)>| {
        let job = Spec::with_gpus(1, &[0.5])
            .run_with(|usage| known(&mut usage.gpus)[0].utilization_series = series(phases));
        page_of(job).matches("<rect class=\"rest\"").count()
    };
    assert_eq!(shaded(vec![(HOUR * 0.5, 0.9), (HOUR * 0.5, 0.0)]), 1);
    assert_eq!(shaded(vec![(HOUR * 0.5, 0.9)]), 0);
    assert_eq!(
        chart::steps(&[Some(1.0), None, Some(0.5), Some(0.5)], true),
        "M0 100V0h1V100ZM2 100V50h2V100Z"
    );
}

fn chart<'a>(page: &'a str, title: &str) -> &'a str {
    let start = page.find(&format!("aria-label=\"{title}: ")).unwrap();
    page[start..].split_once("</svg>").unwrap().0
}

#[test]
fn a_chart_keeps_the_shape_of_an_oversized_jobs_use_and_draws_a_near_request() {
    let with_memory = |share: f64| {
        let limit = Spec::new().run().memory().value().unwrap().allocated.unwrap().as_f64();
        let course = series([(HOUR * 0.5, limit * share / 2.0), (HOUR * 0.5, limit * share)]);
        page_of(Spec::new().run_with(|usage| known(&mut usage.memory).series = course.clone()))
    };
    let oversized = with_memory(0.002);
    let memory = chart(&oversized, "Memory");
    assert!(memory.contains("requested, off the chart") && !memory.contains("limit"), "{memory}");
    assert!(memory.contains("V54h") && memory.contains("V7h"), "{memory}");
    let fitting = with_memory(0.8);
    let memory = chart(&fitting, "Memory");
    assert!(
        memory.contains("orange line") && memory.contains("class=\"limit\" d=\"M0 7.4H128\""),
        "{memory}"
    );
}

#[test]
fn cores_that_wait_for_a_busy_gpu_are_not_shaded_as_idle() {
    let is_shaded = |load| {
        let job = Spec { work: vec![(HOUR, 0.0)], ..Spec::with_gpus(1, &[load]) }.run();
        chart(&page_of(job), "CPU").contains("rest")
    };
    assert_eq!([0.9, 0.0].map(is_shaded), [false, true]);
}

#[test]
fn a_stored_link_that_is_not_a_web_address_is_dropped() {
    let mut part = Assessment::of(Spec::new().run(), &inventory(), &Policy::default());
    part.advice.portal_url = Some("javascript:alert(1)".into());
    assert!(!page(&[Section::Job(Box::new(part))]).contains("javascript"));
}
