//! What the index knows of one stored run.

use std::path::Path;

use bytemuck::{Pod, Zeroable};

use crate::advice::{Listed, Policy, Sketch, hash, shortlist};
use crate::history::workload::Workload;
use crate::model::{JobId, JobState, Run, UnixTime};

const PLAIN: u8 = 0;
const TASK: u8 = 1;
const COMPONENT: u8 = 2;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub sketch: Sketch,
    /// The run's [`Workload::key`].
    pub workload: u64,
    started_at: f64,
    pub(super) line: Line,
    /// How long after its start the run ended.
    lasted: f32,
    raw_id: u32,
    submitted: u32,
    /// The index in an array or the offset in a heterogeneous job, as `id_kind` says.
    place: u32,
    /// These three are hashes, and zero where the text is not known.
    cluster: u32,
    pub script_path: u32,
    pub script_name: u32,
    /// Which of the record's parts it is.
    pub(super) part: u16,
    id_kind: u8,
    state: u8,
}

/// Where a record stands.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Line {
    pub offset: u64,
    pub length: u32,
    /// The file's place in the index's list.
    pub file: u32,
}

fn short_hash(text: Option<&str>) -> u32 {
    text.map_or(0, |text| (hash(text) as u32).max(1))
}

fn cluster_hash(name: Option<&str>) -> u32 {
    short_hash(name.map(str::to_ascii_lowercase).as_deref())
}

impl Row {
    pub(super) fn of(run: &Run, line: Line, part: u16, default_policy: &Policy) -> Self {
        let (id_kind, place) = match run.id {
            JobId { array: Some((_, index)), .. } => (TASK, index),
            JobId { het: Some((_, offset)), .. } => (COMPONENT, offset),
            _ => (PLAIN, 0),
        };
        let (script_path, script_name) = Self::script_hashes(run.submission.script_path().as_deref());
        Self {
            sketch: Sketch::of_run(run, default_policy),
            workload: Workload::key(run),
            started_at: run.started_at.0,
            line,
            lasted: run.ended_at().since(run.started_at).0 as f32,
            raw_id: run.id.raw,
            submitted: run.id.submitted(),
            place,
            cluster: cluster_hash(run.submission.cluster.as_deref()),
            script_path,
            script_name,
            part,
            id_kind,
            state: run.state as u8,
        }
    }

    /// Returns what a run of the script at `path` has as its `script_path` and its `script_name`.
    pub fn script_hashes(path: Option<&str>) -> (u32, u32) {
        (short_hash(path), short_hash(path.and_then(|path| Path::new(path).file_name()?.to_str())))
    }

    pub fn id(&self) -> JobId {
        let within = |kind| (self.id_kind == kind).then_some((self.submitted, self.place));
        JobId { raw: self.raw_id, array: within(TASK), het: within(COMPONENT) }
    }

    pub fn state(&self) -> JobState {
        JobState::all().find(|&state| state as u8 == self.state).unwrap_or(JobState::Ended)
    }

    pub fn started_at(&self) -> UnixTime {
        UnixTime(self.started_at)
    }

    pub fn ended_at(&self) -> UnixTime {
        UnixTime(self.started_at + f64::from(self.lasted))
    }

    /// Returns a test for the runs of a cluster. A run or a cluster whose name is not known passes.
    pub fn is_of_cluster(name: Option<&str>) -> impl Fn(&Self) -> bool + use<> {
        let wanted = cluster_hash(name);
        move |row| wanted == 0 || row.cluster == 0 || row.cluster == wanted
    }

    /// Returns what orders runs by their start, and is equal for two copies of one.
    fn order(&self) -> (i64, u32, u32) {
        (self.started_at as i64, self.raw_id, self.cluster)
    }

    pub fn is_of(&self, run: &Run) -> bool {
        self.raw_id == run.id.raw && self.started_at as i64 == run.started_at.0 as i64
    }
}

impl AsRef<Sketch> for Row {
    fn as_ref(&self) -> &Sketch {
        &self.sketch
    }
}

/// Sorts rows by their start, and drops the copies that pruning can leave. It is quick if only the last are astray.
pub fn put_in_order(rows: &mut Vec<Row>) {
    let sorted =
        rows.windows(2).position(|pair| pair[0].order() > pair[1].order()).map_or(rows.len(), |at| at + 1);
    if let Some(earliest) = rows[sorted..].iter().map(Row::order).min() {
        let settled = rows[..sorted].partition_point(|row| row.order() <= earliest);
        rows[settled..].sort_unstable_by_key(Row::order);
    }
    rows.dedup_by_key(|row| row.order());
}

/// Returns those of `rows`, which are in order, that decide the request for a job like the last. Each has the number
/// of runs that it now stands for.
pub fn thinned(rows: &[Row], policy: &Policy) -> Vec<Row> {
    let kept = |Listed { position, stand_in }| Row {
        sketch: rows[position].sketch.standing_for(stand_in),
        ..rows[position]
    };
    shortlist(rows, rows.len().saturating_sub(1), policy).into_iter().map(kept).collect()
}
