//! Reads the files that take a process's memory lock: seldom, and on threads that can be left behind.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::allowance::Allowance;
use super::name::{self, Identity};
use super::proc_files;
use crate::model::Bytes;
use crate::sys::clock::{Deadline, Started};

/// A read that takes longer goes on alone, and its result is picked up later.
const PATIENCE: Duration = Duration::from_millis(200);
/// While this many names are still being read, new processes get the kernel's short name.
const MAX_LATE_NAMES: usize = 4;
/// A count that still holds is made again only while this share of the allowance is left for new ones.
const PLENTY: f64 = 0.9;
const MAX_COUNTED_PROCESSES: u32 = 256;
/// Reading one command line takes about this much CPU time.
const COST_OF_A_NAME: Duration = Duration::from_micros(50);

#[derive(Default)]
pub struct LockedReads {
    namer: Option<Namer>,
    /// Each of these was left behind while it named that process.
    late_names: Vec<(u32, Namer)>,
    /// The CPU time that other threads have spent on names since this was last taken.
    pub cost: Duration,
    sharing: BTreeMap<String, Sharing>,
    /// These stand in for a pool that has come back, until it has been counted again.
    earlier_sharing: BTreeMap<String, Sharing>,
    counting: Option<Started<(String, Sharing)>>,
    for_counting: Allowance,
}

/// A thread that names each process that it is sent, by its id and its short name. It ends when this is dropped.
struct Namer {
    processes: Sender<(u32, String)>,
    names: Receiver<Identity>,
}

impl Namer {
    fn start() -> Option<Self> {
        let (processes, waiting) = mpsc::channel::<(u32, String)>();
        let (answers, names) = mpsc::channel();
        let name_each = move || {
            waiting.iter().try_for_each(|(process, short_name)| {
                answers.send(proc_files::identify(process, &short_name))
            })
        };
        thread::Builder::new().spawn(name_each).ok().map(|_| Self { processes, names })
    }
}

/// How much of the sum over a program's processes was pages counted again.
#[derive(Clone, Copy)]
struct Sharing {
    processes: u32,
    counted_again: Option<Bytes>,
    took: Duration,
    at: Instant,
}

impl LockedReads {
    pub fn identify(&mut self, process: u32, short_name: &str) -> Identity {
        if self.late_names.len() < MAX_LATE_NAMES
            && let Some(namer) = self.namer.take().or_else(Namer::start)
            && namer.processes.send((process, short_name.into())).is_ok()
        {
            self.cost += COST_OF_A_NAME;
            if let Ok(identity) = namer.names.recv_timeout(PATIENCE) {
                self.namer = Some(namer);
                return identity;
            }
            self.late_names.push((process, namer));
        }
        name::identify(&[], short_name, &|_| None)
    }

    /// Returns the names that have come since their processes were given short ones.
    pub fn late_names(&mut self) -> Vec<(u32, Identity)> {
        let mut names = Vec::new();
        self.late_names.retain(|(process, namer)| {
            namer.names.try_recv().map(|name| names.push((*process, name))).is_err()
        });
        names
    }

    pub fn keep_sharing_of(&mut self, is_wanted: impl Fn(&str) -> bool, is_running: impl Fn(&str) -> bool) {
        let (wanted, mut others) =
            std::mem::take(&mut self.sharing).into_iter().partition(|(name, _)| is_wanted(name));
        self.sharing = wanted;
        self.earlier_sharing.append(&mut others);
        self.earlier_sharing.retain(|name, _| is_running(name));
    }

    /// Returns the latest count for a program. Any processes that it has gained since are taken to share as the
    /// others did.
    pub fn counted_again(
        &mut self,
        name: &str,
        processes: u32,
        ids: impl FnOnce() -> Vec<u32>,
    ) -> Option<Bytes> {
        self.pick_up_count(Duration::ZERO);
        let holds = self.sharing.get(name).is_some_and(|sharing| sharing.processes == processes);
        let oldest = self.sharing.iter().min_by_key(|(_, sharing)| sharing.at).map(|(oldest, _)| oldest);
        let left = self.for_counting.left();
        let is_due =
            if holds { left > PLENTY && oldest.is_some_and(|oldest| oldest == name) } else { left > 0.0 };
        if is_due && self.counting.is_none() && processes <= MAX_COUNTED_PROCESSES {
            let name = name.to_owned();
            let ids = ids();
            self.counting = Some(Started::new(move || (name, count(&ids))));
            self.pick_up_count(PATIENCE);
        }
        let sharing = self.sharing.get(name).or_else(|| self.earlier_sharing.get(name))?;
        let growth = f64::from(processes.saturating_sub(1)) / f64::from(sharing.processes.max(2) - 1);
        Some(sharing.counted_again? * growth.max(1.0))
    }

    fn pick_up_count(&mut self, patience: Duration) {
        if let Some((name, sharing)) =
            self.counting.as_ref().and_then(|count| count.wait(Deadline::after(patience)))
        {
            self.counting = None;
            self.for_counting.spend(sharing.took);
            self.sharing.insert(name, sharing);
        }
    }
}

fn count(processes: &[u32]) -> Sharing {
    let counted_again_by = |&process: &u32| {
        let own = proc_files::memory(process)?.own;
        Some(own - proc_files::proportional_memory(process)?)
    };
    Sharing {
        processes: processes.len() as u32,
        counted_again: processes.iter().map(counted_again_by).sum(),
        took: crate::sys::clock::thread_cpu_time(),
        at: Instant::now(),
    }
}
