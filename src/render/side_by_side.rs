//! Two runs side by side, and what the larger one gained for what it cost.

use super::fleet::{hours, or_dash};
use super::grid::{Grid, Side};
use super::page::{Page, shorten};
use super::runs::gpu_load;
use crate::history::fleet::row::WELL_USED;
use crate::model::{Bytes, JobState, Run, Seconds};
use crate::words::{list, percent};

const TEXT_WIDTH: usize = 27;
/// Two runs of the same work can differ this much in speed by chance.
const NOISE: f64 = 1.05;
/// With under this many times as many cores or GPUs busy, the extra ones went unused.
const BARELY_MORE: f64 = 1.15;
/// The faster run had less work to do if it took under this share of the other's CPU time.
const LESS_WORK: f64 = 0.7;
/// In a shorter run, starting and ending outweigh the work.
const SHORTEST_RUN: Seconds = Seconds(30.0);
/// Growth has paid off if the larger run held at most this many times the hours.
const AFFORDABLE: f64 = 1.0 / WELL_USED;

type Figure = fn(&Run) -> Option<f64>;
type Text = fn(&Run) -> Option<String>;

const TEXTS: [(&str, Text); 5] = [
    ("Name", |job| job.submission.title().map(String::from)),
    ("Arguments", |job| arguments(job).filter(|arguments| !arguments.is_empty())),
    ("State", |job| Some(job.state.to_string())),
    ("Partition", |job| job.submission.partition.clone()),
    ("GPU type", gpu_type),
];

const SECONDS: Figure = |job| Some(job.known_elapsed()?.0);
const CORES: Figure = |job| job.allocation.cpus.map(f64::from);
const GPUS: Figure = |job| job.allocation.gpus.filter(|&gpus| gpus > 0).map(f64::from);
const BUSY_CORES: Figure = |job| Some(job.cpu().value()?.cores);
const BUSY_GPUS: Figure = |job| Some(gpu_load(job)? * GPUS(job)?);
const CPU_SECONDS: Figure = |job| Some(job.cpu().value().filter(|cpu| cpu.complete)?.time.0);

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Cores,
    Hours,
    Time,
    Size,
    Share,
}

const FIGURES: [(&str, Unit, Figure); 12] = [
    ("Elapsed", Unit::Time, SECONDS),
    ("Nodes", Unit::Count, |job| Some(job.node_count().into())),
    ("Cores", Unit::Count, CORES),
    ("  busy", Unit::Cores, BUSY_CORES),
    ("  CPU time", Unit::Time, CPU_SECONDS),
    ("  hours held", Unit::Hours, |job| Some(CORES(job)? * job.known_elapsed()?.hours())),
    ("Memory a node", Unit::Size, |job| Some(job.allocation.memory?.split(job.node_count()).as_f64())),
    ("  peak", Unit::Size, |job| {
        Some(job.memory().value().filter(|memory| memory.is_known())?.peak.as_f64())
    }),
    ("GPUs", Unit::Count, GPUS),
    ("  busy", Unit::Share, gpu_load),
    ("  memory peak", Unit::Size, |job| {
        Some(job.gpus().filter_map(|(_, gpu)| gpu.memory_peak.value()).max()?.as_f64())
    }),
    ("  hours held", Unit::Hours, |job| Some(GPUS(job)? * job.known_elapsed()?.hours())),
];

impl Unit {
    fn words(self, figure: f64) -> String {
        match self {
            Self::Count => format!("{figure:.0}"),
            Self::Cores => format!("{figure:.1}"),
            Self::Hours => hours(figure),
            Self::Time => Seconds(figure).to_string(),
            Self::Size => Bytes(figure as u64).to_string(),
            Self::Share => percent(figure),
        }
    }
}

/// They are known wherever the script is, and empty if there were none.
fn arguments(job: &Run) -> Option<String> {
    job.submission.script.as_ref().map(|_| job.submission.arguments.clone().unwrap_or_default())
}

fn gpu_type(job: &Run) -> Option<String> {
    job.gpus().next().map(|(_, gpu)| gpu.identity.name.clone()).or_else(|| job.allocation.gpu_kind.clone())
}

pub fn text(jobs: [&Run; 2]) -> String {
    let titles = jobs.map(|job| format!("Job {}", job.id));
    let mut grid = Grid::new(["", &titles[0], &titles[1], "Ratio"].map(|title| (title, Side::Left)));
    for (label, text) in TEXTS {
        let texts = jobs.map(text);
        if texts.iter().any(Option::is_some) {
            let [first, second] = texts.map(|text| or_dash(text, |text| shorten(text, TEXT_WIDTH)));
            grid.push([label.into(), first, second, String::new()]);
        }
    }
    for (label, unit, figure) in FIGURES {
        let figures = jobs.map(figure);
        if figures.iter().any(Option::is_some) {
            let [first, second] = figures.map(|figure| or_dash(figure, |figure| unit.words(figure)));
            let ratio = ratio(jobs, figure).filter(|_| first != second).map(|ratio| format!("{ratio:.2}"));
            grid.push([label.into(), first, second, ratio.unwrap_or_default()]);
        }
    }

    let mut page = Page::default();
    page.banner(format!("rightsize: jobs {} and {}", jobs[0].id, jobs[1].id));
    for line in grid.lines() {
        page.line(line);
    }
    page.gap();
    page.wrap("", "", verdict(jobs));
    page.banner("end rightsize");
    page.finish()
}

/// Returns the second job's figure over the first's.
fn ratio([first, second]: [&Run; 2], figure: Figure) -> Option<f64> {
    Some(figure(second)? / figure(first)?).filter(|ratio| ratio.is_finite())
}

fn verdict(jobs: [&Run; 2]) -> String {
    if let Some(job) = jobs.iter().find(|job| job.state != JobState::Completed) {
        return format!("Job {} is not known to have completed, so the times cannot be compared.", job.id);
    }
    if let Some(job) = jobs.iter().find(|job| job.restarts > Some(0)) {
        return format!(
            "Job {} may have carried on from an earlier run, so the times cannot be compared.",
            job.id
        );
    }
    if jobs.iter().all(|job| job.known_elapsed().is_some_and(|elapsed| elapsed < SHORTEST_RUN)) {
        return "Both runs are too short to show which size is faster.".into();
    }
    // Where both differ, the GPUs are what was paid for.
    let resized = [("GPU", GPUS), ("core", CORES)].into_iter().find_map(|(noun, figure)| {
        Some((noun, ratio(jobs, figure).filter(|ratio| (ratio - 1.0).abs() > f64::EPSILON)?))
    });
    let has_shrunk = resized.is_some_and(|(_, growth)| growth < 1.0);
    let [smaller, larger] = if has_shrunk { [jobs[1], jobs[0]] } else { jobs };
    let Some(speed) = ratio([larger, smaller], SECONDS) else {
        return "The times cannot be compared, since one is not known.".into();
    };
    let pace = match speed {
        _ if speed >= NOISE => format!("was {} times as fast as", factor(speed)),
        _ if speed <= 1.0 / NOISE => format!("took {} times as long as", factor(1.0 / speed)),
        _ => "was about as fast as".into(),
    };
    let outcome = format!("{} {pace} job {}", larger.id, smaller.id);
    let mut doubts = differences(jobs);
    if !larger.has_gpus() && ratio([smaller, larger], CPU_SECONDS).is_some_and(|share| share < LESS_WORK) {
        doubts.push("the work that they did");
    }
    let caveat =
        (!doubts.is_empty()).then(|| format!(" They differ in {}, which may be the cause.", list(&doubts)));
    let Some((noun, growth)) = resized else {
        return format!("Job {outcome}.{}", caveat.unwrap_or_default());
    };

    let growth = growth.max(1.0 / growth);
    let cost = growth / speed;
    // The same work is done sooner on more cores or GPUs only if more of them are busy.
    let more_busy = ratio([smaller, larger], if noun == "GPU" { BUSY_GPUS } else { BUSY_CORES });
    let worth = match () {
        () if more_busy.is_some_and(|factor| factor < BARELY_MORE) => "were hardly used",
        () if speed < NOISE => "did not help",
        () if cost <= AFFORDABLE => "paid off",
        () => "helped, but at a high price",
    };
    let judgement =
        caveat.unwrap_or_else(|| format!(" If the input was the same, the extra {noun}s {worth}."));
    format!(
        "With {} times the {noun}s, job {outcome}, and held {} times the {noun}-hours.{judgement}",
        factor(growth),
        factor(cost)
    )
}

/// Writes a factor with no more decimals than it needs, and at most two.
fn factor(factor: f64) -> String {
    let scale = if factor < 2.0 { 100.0 } else { 10.0 };
    ((factor * scale).round() / scale).to_string()
}

/// Returns what else, beside their size, may have made one run faster than the other.
fn differences([first, second]: [&Run; 2]) -> Vec<&'static str> {
    let differ = |text: Text| text(first).zip(text(second)).is_some_and(|(first, second)| first != second);
    let has_other_body =
        first.script.as_ref().zip(second.script.as_ref()).is_some_and(|(a, b)| a.has_other_body_than(b));
    let task = |job: &Run| job.id.array.map(|(_, index)| index);
    let differences = [
        ("their scripts", has_other_body || differ(|job| job.submission.script_path())),
        ("their arguments", differ(arguments)),
        ("their place in an array", task(first) != task(second)),
        ("their GPUs", differ(gpu_type) || first.has_gpus() != second.has_gpus()),
        ("their partitions", differ(|job| job.submission.partition.clone())),
    ];
    differences.into_iter().filter(|&(_, differs)| differs).map(|(words, _)| words).collect()
}
