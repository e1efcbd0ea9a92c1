//! Follows the job's processes from look to look, and reads no more of each than can have changed.
//!
//! A process that has not run has not changed, and its CPU clock tells that for a small part of what a file in
//! `/proc` costs. Of those that have run, only the new ones and a few others are read, unless the job's memory has
//! reached a new height.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::exits::Exits;
use super::kills::Kills;
use super::locked_reads::LockedReads;
use super::look::{Findings, GpuHolding, JobMemory, Look, Seen};
use super::name::Identity;
use super::newcomers::Newcomers;
use super::proc_files::{self, Stat};
use super::process::{ENOUGH_TO_GROW, Process};
use super::watches::{Cover, Watches};
use crate::measure::host::scope::{Root, Scope};
use crate::model::{Bytes, Role, Seconds};
use crate::sys::clock;

const MAX_PROCESSES: usize = 16_384;
/// One look takes up no more new processes than this, and reads no more of the known ones again.
const MAX_READS: usize = 256;
/// While the job's memory moves below its height, this many of the busiest processes are read in a look.
const ROUTINE_READS: usize = 4;
/// While the job's memory stands still, a process is read again after this much, in case it has become another.
const ENOUGH_TO_CHECK: Seconds = Seconds(4.0);
/// A process this young is read whenever it has run, since wrappers replace themselves as they start.
const YOUNG: Seconds = Seconds(3.0);
/// The job's memory has moved if it has by this amount and this share.
const MOVED: (Bytes, f64) = (Bytes::mib(4), 0.02);
/// The GPUs' samples come late, so the programs of this many ended processes are remembered.
const REMEMBERED: usize = 256;
/// A program keeps coming back, as in a loop, if this many of those were slight runs of it.
const OFTEN: usize = 4;
/// These are Slurm's own processes in the job, and the task of `rightsize watch`.
const SLURMS: &str = "slurmstepd";

/// A process that has ended.
struct Gone {
    id: u32,
    identity: Arc<Identity>,
    /// It was a slight run of its program, and not one of a run's many workers or ranks.
    was_slight_run: bool,
}

pub struct Tracker {
    processes: BTreeMap<u32, Process>,
    /// These ended after the job's figures were read, so the next look has the rest of what they used.
    overtaken: Vec<(u32, Process)>,
    recently_ended: VecDeque<Gone>,
    watches: Watches,
    pub cover: Cover,
    newcomers: Newcomers,
    pub locked_reads: LockedReads,
    last_look: Seconds,
    /// The job's memory at the last look, and its height when all processes were last read.
    memory_before: Bytes,
    memory_height: Bytes,
    kills: Kills,
}

impl Tracker {
    pub fn new(exits: Arc<Exits>) -> Self {
        Self {
            processes: BTreeMap::new(),
            overtaken: Vec::new(),
            recently_ended: VecDeque::new(),
            watches: Watches::new(exits),
            cover: Cover::default(),
            newcomers: Newcomers::new(),
            locked_reads: LockedReads::default(),
            last_look: Seconds::ZERO,
            memory_before: Bytes::ZERO,
            memory_height: Bytes::ZERO,
            kills: Kills::new(),
        }
    }

    pub fn look(&mut self, look: &Look) -> Findings {
        let now = look.job.now;
        let mut ended = self.read_clocks(look);
        for id in self.due_for_reading(look, !ended.is_empty()) {
            ended.extend(self.read_again(id, look));
        }
        let mut overtaken = take_overtaken(&mut ended, look);
        ended.append(&mut self.overtaken);
        self.take_up_new(look);
        for (id, identity) in self.locked_reads.late_names() {
            self.rename(id, identity);
        }
        self.cover = self.watches.place(&mut self.processes, now);

        let mut programs = self.by_program(&ended, &overtaken, look);
        self.measure_sharing(&mut programs, look);
        let has_new_kill = self.kills.has_new(look, !ended.is_empty());
        self.remember(ended, now);
        for (_, process) in &mut overtaken {
            process.new_cpu_time = Seconds::ZERO;
        }
        self.overtaken = overtaken;
        self.last_look = now;
        Findings {
            job: look.job,
            programs,
            gpu_samples: look.gpu_samples.iter().map(|sample| self.with_names(sample)).collect(),
            has_new_kill,
        }
    }

    /// Returns the processes that have ended.
    fn read_clocks(&mut self, look: &Look) -> Vec<(u32, Process)> {
        let span = look.job.now - self.last_look;
        let mut ended = Vec::new();
        for (&id, process) in &mut self.processes {
            if !process.read_clock(id, span) || look.just_ended.contains(&id) {
                ended.push(id);
            }
        }
        ended.iter().filter_map(|id| self.processes.remove_entry(id)).collect()
    }

    /// Returns how many of the busiest processes are worth reading, and whether slow growers are among them.
    fn worth_reading(&mut self, memory: JobMemory, some_have_ended: bool) -> (usize, bool) {
        let has_risen = |from: Bytes, to: Bytes| to - from > MOVED.0.max(from * MOVED.1);
        let before = std::mem::replace(&mut self.memory_before, memory.held);
        let is_new_height = has_risen(self.memory_height, memory.highest);
        // After a program has ended, the next one's height is its own.
        if is_new_height || (some_have_ended && has_risen(memory.held, before)) {
            self.memory_height = if some_have_ended { memory.held } else { memory.highest };
        }
        if is_new_height {
            (MAX_READS, has_risen(self.processes.values().map(Process::own_memory).sum(), memory.held))
        } else if has_risen(before.min(memory.held), memory.highest.max(before)) {
            (ROUTINE_READS, false)
        } else {
            (0, false)
        }
    }

    fn due_for_reading(&mut self, look: &Look, some_have_ended: bool) -> Vec<u32> {
        let (count, with_slow_growers) =
            look.job.memory.map_or((MAX_READS, true), |memory| self.worth_reading(memory, some_have_ended));
        let may_have_become_another = |process: &Process| {
            let is_young = self.last_look - process.since < YOUNG;
            process.new_cpu_time > Seconds::ZERO && (is_young || !process.works())
        };
        let mut due = Vec::new();
        let mut busy = Vec::new();
        for (&id, process) in &self.processes {
            let cpu_time = if with_slow_growers { process.unread_cpu_time } else { process.new_cpu_time };
            if may_have_become_another(process) {
                due.push(id);
            } else if cpu_time >= ENOUGH_TO_GROW {
                busy.push((process.unread_cpu_time, id));
            }
        }
        busy.sort_by(|a, b| b.0.0.total_cmp(&a.0.0));
        let is_one_overdue = busy.first().is_some_and(|&(unread, _)| unread >= ENOUGH_TO_CHECK);
        due.truncate(MAX_READS);
        due.extend(busy.iter().take(count.max(is_one_overdue.into())).map(|&(_, id)| id));
        due
    }

    /// Returns the process if it turns out to have ended.
    fn read_again(&mut self, id: u32, look: &Look) -> Option<(u32, Process)> {
        let mut process = self.processes.remove(&id)?;
        let Some(stat) =
            proc_files::stat(id).filter(|stat| !stat.has_ended && stat.started == process.started)
        else {
            return Some((id, process));
        };
        if stat.image.is_known() && stat.image != process.image {
            let earlier = process.identity.take();
            self.identify(id, &mut process, &stat, &look.scope);
            if process.name() != earlier.as_ref().map(|identity| identity.name.as_str()) {
                process.start_anew(self.last_look);
            }
        }
        process.read_memory(id, &stat);
        self.processes.insert(id, process);
        None
    }

    fn take_up_new(&mut self, look: &Look) {
        let now = look.job.now;
        let room = MAX_READS.min(MAX_PROCESSES - self.processes.len());
        let new = self.newcomers.find(&look.scope, now, room, |id| self.processes.contains_key(&id));
        let since_boot = clock::since_boot();
        for (id, stat) in new {
            let Some(mut process) = Process::new(id, &stat, since_boot - stat.started, now) else { continue };
            self.identify(id, &mut process, &stat, &look.scope);
            self.processes.insert(id, process);
        }
    }

    /// A fork is its parent's program, whatever title it has given itself, and its command line is not read.
    fn identify(&mut self, id: u32, process: &mut Process, stat: &Stat, scope: &Scope) {
        process.image = stat.image;
        let root = scope.roots.get(&process.parent);
        if stat.short_name == SLURMS || (root == Some(&Root::Placeholder) && stat.short_name == "sleep") {
            return;
        }
        let parent = self.processes.get(&process.parent);
        let of_parent = parent.and_then(|parent| parent.identity.clone());
        let is_fork = stat.image.is_known() && parent.is_some_and(|parent| parent.image == stat.image);
        let is_below_rank_launcher = parent.is_some_and(|parent| parent.is_rank);
        let identity = match &of_parent {
            Some(identity) if is_fork => Arc::clone(identity),
            _ => {
                let own = self.locked_reads.identify(id, &stat.short_name);
                self.program_of(own, of_parent.as_ref())
            }
        };
        process.is_worker = of_parent.as_ref().is_some_and(|parent| parent.name == identity.name);
        process.is_rank = root == Some(&Root::Ranks)
            || of_parent.is_some_and(|parent| {
                parent.starts_ranks || (parent.role == Role::Launcher && is_below_rank_launcher)
            });
        process.keeps_coming_back = !process.is_worker && self.has_often_ended(&identity.name);
        process.identity = Some(identity);
    }

    fn has_often_ended(&self, name: &str) -> bool {
        let runs =
            self.recently_ended.iter().filter(|gone| gone.was_slight_run && gone.identity.name == name);
        runs.count() >= OFTEN
    }

    /// A helper belongs to its parent, or if that was a shell that has let it go, to the latest of its runtime.
    fn program_of(&self, own: Identity, parent: Option<&Arc<Identity>>) -> Arc<Identity> {
        let latest_of_its_runtime = || {
            let programs =
                self.processes.values().filter_map(|other| Some((other.started, other.identity.as_ref()?)));
            let alike = programs.filter(|(_, other)| !other.is_helper && other.runtime() == own.runtime());
            alike.max_by(|a, b| a.0.0.total_cmp(&b.0.0)).map(|(_, identity)| identity)
        };
        let owner = own.is_helper.then(|| {
            parent.filter(|parent| parent.role != Role::Launcher).or_else(latest_of_its_runtime).cloned()
        });
        owner.flatten().unwrap_or_else(|| Arc::new(own))
    }

    fn rename(&mut self, id: u32, own: Identity) {
        let parent = self.processes.get(&id).and_then(|process| self.processes.get(&process.parent));
        let identity = self.program_of(own, parent.and_then(|parent| parent.identity.as_ref()));
        if let Some(process) = self.processes.get_mut(&id) {
            process.identity = Some(identity);
        }
    }

    fn by_program(
        &self,
        ended: &[(u32, Process)],
        overtaken: &[(u32, Process)],
        look: &Look,
    ) -> BTreeMap<String, Seen> {
        let mut programs = BTreeMap::<&str, Seen>::new();
        let running = self.processes.values().map(|process| (process, None));
        let ended = ended.iter().map(|(id, process)| (process, Some(look.just_ended.contains(id))));
        let overtaken = overtaken.iter().map(|(_, process)| (process, Some(true)));
        for (process, ended_just_now) in running.chain(ended).chain(overtaken) {
            let Some(identity) = &process.identity else { continue };
            let first = || Seen { role: identity.role, since: process.since, ..Seen::default() };
            let seen = programs.entry(&identity.name).or_insert_with(first);
            match ended_just_now {
                Some(was_just_now) => process.add_as_ended(seen, self.last_look, was_just_now),
                None => process.add_as_running(seen, self.last_look),
            }
        }
        programs.into_iter().map(|(name, seen)| (name.to_owned(), seen)).collect()
    }

    /// The job's own figure settles how much one program's processes share, but not how much two programs' do.
    fn measure_sharing(&mut self, programs: &mut BTreeMap<String, Seen>, look: &Look) {
        let pools = programs.iter().filter(|(_, seen)| seen.may_share_much());
        let sum: Bytes = pools.clone().map(|(_, seen)| seen.memory_sum).sum();
        let mut in_doubt: Vec<String> = pools.map(|(name, _)| name.clone()).collect();
        if look.job.memory.is_some_and(|job| in_doubt.len() < 2 || sum <= job.held) {
            in_doubt.clear();
        }
        let is_in_doubt = |name: &str| in_doubt.iter().any(|other| other == name);
        self.locked_reads.keep_sharing_of(is_in_doubt, |name| programs.contains_key(name));
        for (name, seen) in programs.iter_mut().filter(|(name, _)| is_in_doubt(name)) {
            let ids = || {
                self.processes
                    .iter()
                    .filter(|(_, process)| process.name() == Some(name))
                    .map(|(&id, _)| id)
                    .collect()
            };
            seen.counted_again = self.locked_reads.counted_again(name, seen.processes, ids);
        }
    }

    fn remember(&mut self, ended: Vec<(u32, Process)>, now: Seconds) {
        let named = ended.into_iter().filter_map(|(id, process)| {
            let was_slight_run = process.is_slight(now) && !process.is_worker && !process.is_rank;
            Some(Gone { id, was_slight_run, identity: process.identity? })
        });
        self.recently_ended.extend(named);
        self.recently_ended.drain(..self.recently_ended.len().saturating_sub(REMEMBERED));
    }

    fn with_names(&self, sample: &[GpuHolding]) -> Vec<(String, GpuHolding)> {
        let identity_of = |id: u32| {
            let ended = || self.recently_ended.iter().rfind(|gone| gone.id == id).map(|gone| &gone.identity);
            self.processes.get(&id).and_then(|process| process.identity.as_ref()).or_else(ended)
        };
        sample
            .iter()
            .filter_map(|&holding| Some((identity_of(holding.process)?.name.clone(), holding)))
            .collect()
    }
}

/// Takes out of `ended` the processes whose end was watched for, but came too late for the sampler to tell of it.
fn take_overtaken(ended: &mut Vec<(u32, Process)>, look: &Look) -> Vec<(u32, Process)> {
    let is_overtaken =
        |(id, process): &mut (u32, Process)| process.watch.is_some() && !look.knows_end_of(*id);
    let mut overtaken: Vec<_> = ended.extract_if(.., is_overtaken).collect();
    for (_, process) in &mut overtaken {
        process.has_unread_memory = true;
    }
    overtaken
}
