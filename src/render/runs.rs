//! A row for each run of a workload.

use std::borrow::Cow;

use jiff::tz::TimeZone;

use super::fleet::or_dash;
use super::grid::{Grid, Side};
use super::page::{Page, WIDTH, clean, columns, shorten};
use crate::history::Group;
use crate::model::{Run, Spread};
use crate::words::{count, local_time, percent};

const LONGEST_ARGUMENTS: usize = 300;

/// `left_out` is the number of earlier runs that are not among `runs`.
pub fn table<'a>(
    group: &Group,
    runs: impl Iterator<Item = Cow<'a, Run>>,
    left_out: usize,
    zone: &TimeZone,
) -> String {
    let texts = ["Job", "Started", "State"].map(|title| (title, Side::Left));
    let figures = ["Elapsed", "Cores", "Memory", "GPU"].map(|title| (title, Side::Right));
    let mut grid = Grid::new(texts.into_iter().chain(figures));
    let mut arguments = Vec::new();
    for job in runs {
        grid.push(cells(&job, zone));
        arguments.push(clean(job.submission.arguments.as_deref().unwrap_or_default()));
    }
    if arguments.is_empty() {
        return String::new();
    }
    let has_arguments = arguments.iter().any(|text| !text.is_empty());
    arguments.insert(0, if has_arguments { "Arguments".into() } else { String::new() });

    let mut page = Page::default();
    page.banner(format!("rightsize: runs of {}", shorten(group.title(), 52)));
    for (index, (line, arguments)) in grid.lines().into_iter().zip(arguments).enumerate() {
        if index == 0 || arguments.is_empty() || columns(&line) + 2 + columns(&arguments) <= WIDTH {
            page.line(format!("{line}  {arguments}"));
        } else {
            page.line(line);
            page.wrap("    ", "    ", shorten(arguments, LONGEST_ARGUMENTS));
        }
    }
    if left_out > 0 {
        page.line(format!("--all also lists {}.", count(left_out, "earlier run")));
    }
    page.banner("end rightsize");
    page.finish()
}

/// Returns how busy the job's GPUs were, on average.
pub fn gpu_load(job: &Run) -> Option<f64> {
    Spread::of(job.gpus().filter_map(|(_, gpu)| gpu.busy())).map(|loads| loads.mean)
}

fn cells(job: &Run, zone: &TimeZone) -> [String; 7] {
    let started = Some(job.started_at).filter(|time| time.0 > 0.0).map(|time| local_time(time, zone));
    let busy = or_dash(job.cpu().value(), |cpu| format!("{:.1}", cpu.cores));
    [
        job.id.to_string(),
        or_dash(started, |time| time["YYYY-".len()..].into()),
        job.state.to_string(),
        or_dash(job.known_elapsed(), |elapsed| elapsed.to_string()),
        job.allocation.cpus.map_or(busy.clone(), |cpus| format!("{busy}/{cpus}")),
        or_dash(job.memory().value().filter(|memory| memory.is_known()), |memory| memory.peak.to_string()),
        or_dash(gpu_load(job), percent),
    ]
}
