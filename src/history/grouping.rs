//! Sorts a catalog's runs into workloads.

use std::collections::BTreeMap;

use super::Group;
use super::catalog::Catalog;
use super::entry::{Entry, Supplement, stored_run};
use super::fleet::Tally;
use super::fleet::row::row_of;
use super::workload::Workload;
use crate::advice::{Advice, Policy};

/// The runs of one workload, or of one component of it.
pub struct WorkloadRuns<'a> {
    workload: Workload,
    component: Option<u32>,
    pub entries: Vec<Entry<'a>>,
}

impl WorkloadRuns<'_> {
    /// Works out the one request for all of the runs.
    pub fn group(&self, catalog: &Catalog, policy: &Policy) -> Group {
        let Self { workload, component, entries } = self;
        let mut name = workload.shown_name();
        name.extend(component.map(|offset| format!("+{offset}")));
        Group {
            folder: workload.folder.clone(),
            program: workload.variant.clone().or_else(|| workload.program.clone()),
            ..catalog.group(workload.kind, name, entries, policy)
        }
    }

    /// Sums up what the finished runs held and used, as the cluster's report does.
    pub fn tally(&self, catalog: &Catalog, policy: &Policy) -> Tally {
        let mut tally = Tally::default();
        for &entry in self.entries.iter().filter(|entry| entry.is_finished()) {
            let job = catalog.job(entry);
            let row = row_of(&job, &Advice::default(), &catalog.inventory, policy);
            tally.add(&Tally::of(&row, &[], job.elapsed.hours()));
        }
        tally
    }
}

/// Sorts `entries` into workloads. The one that ran last comes last.
pub fn workloads<'a>(entries: &[Entry<'a>]) -> Vec<WorkloadRuns<'a>> {
    let mut members = BTreeMap::<_, Vec<Entry<'_>>>::new();
    // Stored runs with one key are of one workload, unless accounting's comment says otherwise.
    let mut by_key = BTreeMap::<u64, Vec<Entry<'_>>>::new();
    let mut others = Vec::new();
    for &entry in entries {
        match entry {
            Entry::Stored(row, supplement, _) if !supplement.is_some_and(Supplement::has_comment) => {
                by_key.entry(row.workload).or_default().push(entry);
            }
            _ => others.push(entry),
        }
    }
    for alike in by_key.values().map(Vec::as_slice).chain(others.chunks(1)) {
        let component = alike[0].id().het.map(|(_, offset)| offset);
        members.entry((workload_of(alike[0]), component)).or_default().extend(alike);
    }
    join_unknown_programs(&mut members);
    let runs = |((workload, component), entries)| WorkloadRuns { workload, component, entries };
    let mut workloads: Vec<WorkloadRuns<'a>> = members.into_iter().map(runs).collect();
    workloads.sort_by_cached_key(|runs| {
        runs.entries.iter().filter(|entry| entry.is_finished()).map(|entry| entry.started_at().0 as i64).max()
    });
    workloads
}

/// Only a stored run knows the program of a generated script. A run that has not ended, or is known from
/// accounting alone, belongs with the runs of its name if those all ran one program.
fn join_unknown_programs(members: &mut BTreeMap<(Workload, Option<u32>), Vec<Entry<'_>>>) {
    let mut known = BTreeMap::<_, Vec<_>>::new();
    for key @ (workload, component) in members.keys().filter(|(workload, _)| workload.program.is_some()) {
        known.entry((workload.without_script(), *component)).or_default().push(key.clone());
    }
    for (unknown, candidates) in known {
        if let [only] = candidates.as_slice()
            && let Some(entries) = members.remove(&unknown)
        {
            members.entry(only.clone()).or_default().extend(entries);
        }
    }
}

fn workload_of(entry: Entry<'_>) -> Workload {
    match entry {
        Entry::Stored(row, supplement, index) => {
            let run = stored_run(row, supplement, index);
            Workload::of(&run.submission, run.script.as_ref())
        }
        _ => Workload::of(&entry.submission(), None),
    }
}
