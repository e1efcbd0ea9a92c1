//! Adds up what the looks find, in a table whose size does not grow with the run. It does no I/O.
//!
//! A look cannot see the last moments of a process that has ended, nor tell which pages processes share. The whole
//! job's figures have both, so what the running processes leave unexplained of those fills the gaps.

use std::collections::BTreeMap;

use super::look::{Ended, Findings, GpuHolding, JobFigures, JobMemory, Seen};
use crate::format::encode;
use crate::model::{Bytes, Program, Programs, Role, Seconds, Stint};

const MAX_PROGRAMS: usize = 128;
const MAX_STINTS: usize = 4;
/// A program that starts again within this time goes on in the same stint.
const SHORTEST_GAP: Seconds = Seconds(2.0);
/// With the keys around them, a node's programs then take under 2,000 bytes of a record.
const MAX_STORED_BYTES: usize = 1900;
/// A process may have been this much busier in its last moments than before.
const LAST_SPURT: f64 = 1.25;
/// While fewer cores than this go unexplained, no stream of brief processes is running.
const QUIET_CORES: f64 = 0.05;
/// Less unexplained memory than this is the kernel's, or noise.
const NOTICEABLE: Bytes = Bytes::mib(16);
const JUST_BEGUN: Seconds = Seconds(0.1);
/// A program made the node's peak, or was the one killed at it, only if it held this share of it.
const MAIN_PART: f64 = 1.0 / 3.0;
const VICTIMS_PART: f64 = 0.2;
/// A process that the kernel has killed is gone within this time.
const TIME_TO_DIE: Seconds = Seconds(3.0);
/// A program is kept if it ran this long, or had this share of the node's CPU time or memory peak.
const LONG_ENOUGH: Seconds = Seconds(2.0);
const LARGE_SHARE: f64 = 0.1;

#[derive(Default)]
pub struct Table {
    programs: BTreeMap<String, Program>,
    /// The job's figures at the last look.
    job: JobFigures,
    /// The last look left CPU time unexplained.
    pub has_brief_processes: bool,
    /// The job's memory that no process explained at the last look, such as its files in `/dev/shm`.
    standing_memory: Bytes,
    node_peak: Bytes,
    peak_maker: Option<String>,
    other_memory_peak: Option<Bytes>,
    open_kill: Option<OpenKill>,
}

/// A kill whose victim is not yet known.
struct OpenKill {
    /// It happened between the looks at these times.
    after: Seconds,
    found_at: Seconds,
    job_had: Bytes,
}

/// What a program used since the last look.
#[derive(Clone, Copy, Default)]
struct Use {
    cpu_time: Seconds,
    /// The most that it held, without its mapped files.
    memory: Bytes,
}

impl Table {
    pub fn add(&mut self, findings: Findings) {
        let Findings { job, programs, gpu_samples, has_new_kill } = findings;
        let seen: Vec<&Seen> = programs.values().collect();
        let last_moments = self.last_moments(&seen, &job);
        let memory = match job.memory {
            Some(memory) => self.memory_within(memory, job.now, &seen, &last_moments),
            None => seen.iter().map(|program| held_at_least(program)).collect(),
        };
        let uses: Vec<Use> = (seen.iter().zip(last_moments).zip(memory))
            .map(|((program, last), memory)| Use { cpu_time: program.cpu_time + last, memory })
            .collect();

        // A script starts its next command as the last one ends.
        let starts = seen.iter().map(|program| program.since).filter(|&since| since > self.job.now);
        let unseen_end = starts.reduce(Seconds::min).unwrap_or((self.job.now + job.now) / 2.0);
        for ((name, program), used) in programs.iter().zip(&uses) {
            let until = if program.was_there_until_now() { job.now } else { unseen_end };
            self.record(name, program, *used, until);
        }
        let highest = job.memory.map_or_else(|| uses.iter().map(|used| used.memory).sum(), |job| job.highest);
        let by_memory = || programs.iter().zip(&uses).map(|((name, seen), used)| (used.memory, name, seen));
        if highest > self.node_peak {
            let largest = by_memory().max_by_key(|&(memory, ..)| memory);
            let maker = largest.filter(|&(memory, ..)| memory >= highest * MAIN_PART);
            self.peak_maker = maker.map(|(_, name, _)| name.clone());
            self.node_peak = highest;
        }
        if has_new_kill {
            self.open_kill = Some(OpenKill { after: self.job.now, found_at: job.now, job_had: highest });
        }
        let ended = by_memory().filter(|(.., seen)| !seen.ended.is_empty());
        self.find_victim(ended, job.now);
        for sample in &gpu_samples {
            self.record_gpus(sample);
        }
        self.job = job;
        self.make_room();
    }

    /// Shares the CPU time that no running process explains among the programs whose processes have ended.
    fn last_moments(&mut self, seen: &[&Seen], job: &JobFigures) -> Vec<Seconds> {
        let span = job.now - self.job.now;
        let unexplained = job.cpu_time - self.job.cpu_time - seen.iter().map(|seen| seen.cpu_time).sum();
        let at_its_pace = |process: &Ended| {
            // One worker's place is soon taken by the next, while a process that was young may have been brief.
            let length =
                if process.was_worker || process.was_just_now { span } else { span.min(process.age) };
            length * (process.cores * LAST_SPURT).max(if process.was_worker { 1.0 } else { 0.0 })
        };
        let flat_out = |process: &Ended| {
            let was_alone = process.was_just_now && !self.has_brief_processes;
            if was_alone { span * f64::from(process.threads) } else { Seconds::ZERO }
        };

        let claims_by = |most: &dyn Fn(&Seen) -> Seconds| -> Vec<Seconds> {
            seen.iter()
                .map(|seen| if seen.role == Role::Launcher { Seconds::ZERO } else { most(seen) })
                .collect()
        };
        let likeliest_first = [
            claims_by(&|seen| seen.ended.iter().map(at_its_pace).sum()),
            claims_by(&|seen| seen.ended.iter().map(flat_out).sum()),
            // A new worker may have taken the place of others that came and went unseen.
            claims_by(&|seen| span * f64::from(seen.new_workers)),
        ];

        let mut left = unexplained;
        let mut shares = vec![Seconds::ZERO; seen.len()];
        for claims in likeliest_first {
            let all: Seconds = claims.iter().copied().sum();
            let granted = left.share_of(all).unwrap_or(0.0).min(1.0);
            for (share, claim) in shares.iter_mut().zip(claims) {
                *share += claim * granted;
            }
            left = left - all;
        }
        let had_no_claim = seen.iter().all(|seen| seen.ended.is_empty());
        if had_no_claim || left > span * QUIET_CORES {
            self.has_brief_processes = left > span * QUIET_CORES;
        }
        shares
    }

    /// Returns the most that each program held since the last look. A program held at least what the job did,
    /// less all that the others can have.
    fn memory_within(
        &mut self,
        job: JobMemory,
        now: Seconds,
        seen: &[&Seen],
        last_moments: &[Seconds],
    ) -> Vec<Bytes> {
        let all_now: Bytes = seen.iter().map(|seen| seen.memory_sum).sum();
        // A program that has only just begun had no part in a peak that is over.
        let is_over = job.highest - job.held > NOTICEABLE;
        let at_peak = |seen: &Seen| {
            if is_over && now - seen.since < JUST_BEGUN { Bytes::ZERO } else { seen.highest_sum }
        };
        let all_at_most: Bytes = seen.iter().map(|seen| at_peak(seen)).sum();
        let highest = job.highest - self.standing_memory;
        if !seen.iter().any(|seen| seen.has_unread_memory) {
            self.standing_memory = job.held - all_now;
        }

        let was_watched = |process: &Ended| process.was_just_now || process.was_worker;
        // A process that has yet to be reaped still tells its CPU time, but no longer its memory.
        let work = |index: usize| last_moments[index] + seen[index].cpu_time;
        let worked_to_its_end =
            |index: usize| work(index) > Seconds::ZERO && seen[index].ended.iter().any(was_watched);
        let unseen_grower = (0..seen.len())
            .filter(|&index| seen[index].role != Role::Launcher)
            .filter(|&index| seen[index].has_unread_memory || worked_to_its_end(index))
            .max_by(|&a, &b| work(a).0.total_cmp(&work(b).0));
        let came_and_went = highest.min(job.highest - self.standing_memory) - all_at_most;
        if unseen_grower.is_none() && came_and_went > NOTICEABLE {
            self.other_memory_peak = self.other_memory_peak.max(Some(came_and_went));
        }
        let most = |(index, program): (usize, &&Seen)| {
            let left_by_others = highest - (all_at_most - at_peak(program));
            let is_unbounded = unseen_grower == Some(index);
            let most = if is_unbounded { left_by_others } else { left_by_others.min(at_peak(program)) };
            // A pool's count of its shared pages may be an earlier round's.
            most.max(held_at_least(program).min(job.highest.max(program.largest)))
        };
        seen.iter().enumerate().map(most).collect()
    }

    fn record(&mut self, name: &str, seen: &Seen, used: Use, until: Seconds) {
        if !self.programs.contains_key(name) {
            self.programs.insert(name.into(), Program { name: name.into(), ..Program::default() });
        }
        let Some(program) = self.programs.get_mut(name) else { return };
        program.role = seen.role;
        program.heap = program.heap.covering(seen.heap);
        program.processes = program.processes.max(seen.processes).max(1);
        program.ranks = program.ranks.max(seen.ranks);
        program.longest_life = program.longest_life.max(until - seen.since);

        let stint = Stint {
            from: seen.since,
            to: until.max(seen.since),
            paused: Seconds::ZERO,
            cpu_time: used.cpu_time,
            memory_peak: (used.memory + seen.mapped_files).max(seen.process_peak),
        };
        match program.stints.last_mut() {
            Some(last) if stint.from - last.to < SHORTEST_GAP => *last = last.joined(&stint),
            _ => program.stints.push(stint),
        }
        if program.stints.len() > MAX_STINTS {
            join_closest(&mut program.stints);
        }
    }

    /// `ended` has the programs that have just lost a process, each with its memory.
    fn find_victim<'a>(&mut self, ended: impl Iterator<Item = (Bytes, &'a String, &'a Seen)>, now: Seconds) {
        self.open_kill.take_if(|kill| now - kill.found_at > TIME_TO_DIE);
        let Some(kill) = &self.open_kill else { return };
        // A program that was first seen after the kill may be the one that the script went on to.
        let suspects = ended
            .filter(|&(memory, _, seen)| seen.since <= kill.after && memory >= kill.job_had * VICTIMS_PART);
        let victim = suspects.map(|(memory, name, _)| (memory, name)).max();
        if let Some(program) = victim.and_then(|(_, name)| self.programs.get_mut(name)) {
            program.was_killed = true;
            self.open_kill = None;
        }
    }

    fn record_gpus(&mut self, sample: &[(String, GpuHolding)]) {
        for (name, holding) in sample {
            let Some(program) = self.programs.get_mut(name) else { continue };
            if let Err(place) = program.gpus.binary_search(&holding.gpu) {
                program.gpus.insert(place, holding.gpu);
            }
            let own = sample.iter().filter(|(other, _)| other == name);
            program.gpu_memory_peak = program.gpu_memory_peak.max(own.map(|(_, held)| held.memory).sum());
        }
    }

    fn make_room(&mut self) {
        while self.programs.len() > MAX_PROGRAMS {
            // One that is running has yet to show what it is worth.
            let rank = |program: &Program| (program.whole().to >= self.job.now, self.weight(program));
            let least = self
                .programs
                .values()
                .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
            let name = least.map(|program| program.name.clone()).unwrap_or_default();
            self.programs.remove(&name);
        }
    }

    /// Returns how much a program matters: the sum of its shares of the run, and more if advice depends on it.
    fn weight(&self, program: &Program) -> f64 {
        let whole = program.whole();
        let of_resources = whole.cpu_time.share_of(self.job.cpu_time).unwrap_or(0.0)
            + whole.memory_peak.share_of(self.node_peak.max(NOTICEABLE * 4.0)).unwrap_or(0.0);
        let of_time = program.whole().run_time().share_of(self.job.now).unwrap_or(0.0);
        let bears_on_advice = program.was_killed
            || self.peak_maker.as_ref() == Some(&program.name) && program.role != Role::Launcher
            || program.heap.is_known()
            || !program.gpus.is_empty()
            || !matches!(program.role, Role::Work | Role::Launcher);
        of_resources + f64::from(bears_on_advice) + if program.role == Role::Launcher { 0.0 } else { of_time }
    }

    /// Returns the programs that matter most, as many as a record has room for.
    pub fn programs(&self) -> Programs {
        let is_kept = |&(weight, program): &(f64, &Program)| match program.role {
            // The libraries that any process maps are no reason to keep a shell.
            Role::Launcher => weight >= LARGE_SHARE * 2.0 && program.whole().cpu_time >= Seconds(0.5),
            _ => weight >= LARGE_SHARE || program.whole().run_time() >= LONG_ENOUGH,
        };
        let mut ranked: Vec<(f64, &Program)> =
            self.programs.values().map(|program| (self.weight(program), program)).filter(is_kept).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut named = Vec::new();
        let mut room = MAX_STORED_BYTES;
        for (_, program) in ranked {
            let program =
                Program { made_peak: self.peak_maker.as_ref() == Some(&program.name), ..program.clone() };
            if let Some(left) = room.checked_sub(stored_size(&program)) {
                room = left;
                named.push(program);
            }
        }
        named.sort_by(|a, b| a.whole().from.0.total_cmp(&b.whole().from.0));
        Programs { named, other_memory_peak: self.other_memory_peak }
    }
}

fn stored_size(program: &Program) -> usize {
    // A message has this after its content, where a list has only a comma.
    const VERSION: &str = r#""version":1"#;
    encode(program).len() - VERSION.len()
}

/// Returns what a program's own processes show that it holds now, with no page counted twice.
fn held_at_least(program: &Seen) -> Bytes {
    match program.counted_again {
        Some(again) => (program.memory_sum - again).max(program.largest),
        None if program.may_share_much() => program.largest,
        None => program.memory_sum,
    }
}

fn join_closest(stints: &mut Vec<Stint>) {
    let gap = |&index: &usize| (stints[index].from - stints[index - 1].to).0;
    if let Some(later) = (1..stints.len()).min_by(|a, b| gap(a).total_cmp(&gap(b))) {
        stints[later - 1] = stints[later - 1].joined(&stints[later]);
        stints.remove(later);
    }
}
