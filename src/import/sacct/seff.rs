//! What `seff` prints, picked out of whatever else was pasted with it.
//!
//! Each job is a block of `Key: value` lines that begins at `Job ID:`. The percentages are ignored, since they are
//! rounded and the figures behind them are there.

use std::collections::HashMap;
use std::io;

use super::headings::FULL_COMMAND;
use super::refuse;
use crate::import::dialect::decimal_point;
use crate::model::{Bytes, JobId};
use crate::slurm::sacct::cells::Cells;
use crate::slurm::sacct::columns::{COUNT, Column};
use crate::slurm::sacct::row::Row;
use crate::slurm::sacct::runs::Runs;
use crate::slurm::values;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Job,
    ArrayJob,
    Cluster,
    User,
    State,
    Cores,
    Nodes,
    CoresPerNode,
    CpuTime,
    CpuEfficiency,
    Elapsed,
    MemoryUsed,
    MemoryEfficiency,
}

const KEYS: [(&str, Key); 14] = [
    ("Job ID", Key::Job),
    ("Array Job ID", Key::ArrayJob),
    ("Cluster", Key::Cluster),
    ("User/Group", Key::User),
    ("State", Key::State),
    ("Cores", Key::Cores),
    ("Nodes", Key::Nodes),
    ("Cores per node", Key::CoresPerNode),
    ("CPU Utilized", Key::CpuTime),
    ("CPU Efficiency", Key::CpuEfficiency),
    ("Job Wall-clock time", Key::Elapsed),
    ("Wall-clock time", Key::Elapsed),
    ("Memory Utilized", Key::MemoryUsed),
    ("Memory Efficiency", Key::MemoryEfficiency),
];
/// Mail, Markdown and sites' wrappers put these around a line.
const DECORATION: [char; 7] = [' ', '\t', '#', '>', '*', '`', '"'];
/// A longer value is not one of seff's.
const MAX_VALUE_BYTES: usize = 200;

/// The blocks that have been found so far.
#[derive(Default)]
pub struct Blocks {
    whole: Vec<Block>,
    open: Option<Block>,
    /// The first line with one of seff's figures that belongs to no job.
    stray_line: Option<usize>,
}

struct Block {
    first_line: usize,
    values: HashMap<Key, String>,
}

impl Blocks {
    pub fn take(&mut self, line: &str, number: usize) {
        // Some sites colour the figures.
        let line = anstream::adapter::strip_str(line).to_string();
        let Some((key, value)) = key_and_value(&line) else { return };
        if key == Key::Job {
            self.close();
            self.open = Some(Block { first_line: number, values: HashMap::new() });
        }
        match self.open.as_mut().filter(|block| !block.values.contains_key(&key)) {
            Some(block) => drop(block.values.insert(key, value.into())),
            None if matches!(key, Key::CpuTime | Key::MemoryUsed) => {
                self.stray_line = self.stray_line.or(Some(number));
            }
            None => {}
        }
        if key == Key::MemoryEfficiency {
            self.close();
        }
    }

    fn close(&mut self) {
        self.whole.extend(self.open.take().filter(Block::is_seffs));
    }

    pub fn are_found(&self) -> bool {
        !self.whole.is_empty() || self.open.as_ref().is_some_and(Block::is_seffs) || self.stray_line.is_some()
    }

    pub fn read_into(mut self, runs: &mut Runs) -> io::Result<()> {
        self.close();
        if let Some(line) = self.stray_line {
            return refuse(line, "these figures of seff's have no \"Job ID:\" line; paste all of its output");
        }
        // Of several looks at one job, the last counts.
        let last_look: HashMap<_, _> =
            self.whole.iter().map(|block| (block.job(), block.first_line)).collect();
        for block in self.whole.iter().filter(|block| last_look[&block.job()] == block.first_line) {
            block
                .add_to(runs)
                .or_else(|problem| refuse(block.first_line, format!("in seff's output, {problem}")))?;
        }
        runs.warn(format!("seff shows no time limit, GPUs or steps; this gives them: {FULL_COMMAND}"));
        Ok(())
    }
}

fn key_and_value(line: &str) -> Option<(Key, &str)> {
    let (name, value) = line.split_once(':')?;
    let name = name.trim_matches(DECORATION);
    let &(_, key) = KEYS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    (value.len() <= MAX_VALUE_BYTES).then(|| (key, value.trim_matches(DECORATION)))
}

impl Block {
    fn get(&self, key: Key) -> &str {
        self.values.get(&key).map_or("", String::as_str)
    }

    fn job(&self) -> [&str; 2] {
        [self.get(Key::Cluster), self.get(Key::Job)]
    }

    /// Many scripts print a `Job ID:` line of their own.
    fn is_seffs(&self) -> bool {
        let has = |key| self.values.contains_key(&key);
        has(Key::CpuTime) || has(Key::MemoryUsed) || (has(Key::User) && has(Key::State))
    }

    /// Turns the block into the row that `sacct` would give for the job.
    fn add_to(&self, runs: &mut Runs) -> Result<(), String> {
        let raw = first_word(self.get(Key::Job));
        let task = first_word(self.get(Key::ArrayJob));
        // Tasks that still wait have one of Slurm's markers for their index.
        let is_task =
            JobId::parse(task).and_then(|id| id.array).is_some_and(|(_, index)| index < 0xffff_fffe);
        let id = if is_task { task } else { raw };
        let exit =
            self.get(Key::State).split_once("exit code").map(|(_, code)| code.trim_matches([' ', ')']));
        let nodes = self.count(Key::Nodes)?;
        let cores = self.cores(nodes)?.map(|cores| cores.to_string());
        let allocated = after_of(self.get(Key::MemoryEfficiency)).map(allocated_memory).transpose()?;
        let allocated = allocated.flatten().map(|size| format!("{}M", size.whole_mib()));

        let mut cells = Cells { text: [""; COUNT], plain_number: decimal_point, may_be_cut: false };
        for (column, text) in [
            (Column::JobID, id),
            (Column::JobIDRaw, raw),
            (Column::Cluster, self.get(Key::Cluster)),
            (Column::User, self.get(Key::User).split('/').next().unwrap_or_default()),
            (Column::State, self.get(Key::State)),
            (Column::ExitCode, exit.unwrap_or_default()),
            (Column::NNodes, first_word(self.get(Key::Nodes))),
            (Column::AllocCPUS, cores.as_deref().unwrap_or_default()),
            (Column::Elapsed, first_word(self.get(Key::Elapsed))),
            (Column::TotalCPU, first_word(self.get(Key::CpuTime))),
            // Whether seff says "/core" or "/node" is not to be trusted, and the total is the same for both.
            (Column::ReqMem, allocated.as_deref().unwrap_or_default()),
        ] {
            cells.text[column as usize] = text;
        }
        let mut row = Row::parse(&cells)?;
        let used = self.values.get(&Key::MemoryUsed).map(|text| size(text)).transpose()?.flatten();
        match (used, nodes) {
            (Some((used, _)), Some(nodes @ 2..)) => runs.warn(format!(
                "job {id}: seff's {used} of memory is left out, since it does not show the fullest of the {nodes} nodes"
            )),
            _ => row.run.largest_step = used.map(|(used, _)| used),
        }
        runs.add(row)
    }

    fn count(&self, key: Key) -> Result<Option<u32>, String> {
        let read = |text: &String| first_word(text).parse().map_err(|_| format!("{text:?} is not a count"));
        self.values.get(&key).map(read).transpose()
    }

    /// `Cores per node` is rounded down where the nodes differ, but the core-walltime is of all the cores.
    fn cores(&self, nodes: Option<u32>) -> Result<Option<u32>, String> {
        let Some((each, nodes)) = self.count(Key::CoresPerNode)?.zip(nodes) else {
            return self.count(Key::Cores);
        };
        let least = each.saturating_mul(nodes);
        let by_time = || {
            let core_time = values::duration(first_word(after_of(self.get(Key::CpuEfficiency))?))?;
            let cores = core_time.share_of(values::duration(first_word(self.get(Key::Elapsed)))?)?;
            Some(cores.round() as u32).filter(|cores| (least..least.saturating_add(nodes)).contains(cores))
        };
        Ok(Some(by_time().unwrap_or(least)))
    }
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}

/// Returns what an efficiency, as in `6.25% of 32.00 GB`, is a share of.
fn after_of(efficiency: &str) -> Option<&str> {
    efficiency.find(" of ").or_else(|| efficiency.find(" OF ")).map(|at| &efficiency[at + " of ".len()..])
}

/// Reads a size such as `2.00 GB`, and returns it with its unit. seff prints 0 for what it does not know.
fn size(text: &str) -> Result<Option<(Bytes, Bytes)>, String> {
    let read = || {
        let (number, rest) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
        let letter = first_word(rest).to_ascii_uppercase();
        let letter =
            letter.strip_suffix("IB").or(letter.strip_suffix('B')).filter(|letter| letter.len() == 1)?;
        let size =
            values::size_or_marker(&format!("{}{letter}", decimal_point(number.trim()).ok()?), Bytes(1))?;
        Some(size.filter(|&size| size > Bytes::ZERO).zip(values::size(&format!("1{letter}"), Bytes(1))))
    };
    read().ok_or_else(|| format!("{text:?} is not a size such as 2.00 GB"))
}

/// seff rounds 4000M to `3.91 GB`, so the roundest request that it would print so is taken.
fn allocated_memory(text: &str) -> Result<Option<Bytes>, String> {
    let Some((printed, unit)) = size(text)? else { return Ok(None) };
    let rounded_to = |step: u64| {
        let step = Bytes::mib(step);
        step * (printed.as_f64() / step.as_f64()).round()
    };
    let prints_so = |request: &Bytes| (request.as_f64() - printed.as_f64()).abs() <= unit.as_f64() * 0.005;
    Ok([1024, 1000, 100].map(rounded_to).into_iter().find(prints_so).or(Some(rounded_to(1))))
}
