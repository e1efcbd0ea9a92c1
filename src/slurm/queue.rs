//! The jobs that the controller still holds, and the nodes' present state.

use std::io;

use super::tres::Tres;
use super::{command, gres, hostlist, values};
use crate::model::{
    GpuStock, Identity, JobId, JobNode, JobState, Measured, NodeReport, NodeState, QueuedJob, Request, Run,
    Submission, UnixTime,
};
use crate::sys::clock::Deadline;

const JOB_FIELDS: [&str; 20] = [
    "JobID",
    "JobArrayID",
    "State",
    "Name",
    "UserName",
    "Partition",
    "NodeList",
    "tres-alloc",
    "TimeLimit",
    "TimeUsed",
    "StartTime",
    "NumTasks",
    "Reason",
    "Account",
    "UserID",
    "GroupID",
    "tres-per-node",
    "tres-per-job",
    "tres-per-task",
    "tres-per-socket",
];
const NODE_FIELDS: [&str; 6] = ["NodeList", "PartitionName", "StateLong", "Gres", "GresUsed", "Reason"];

/// Prints `fields` with a separator that no name or reason can hold, and reads each row.
pub(super) fn table<T, const N: usize>(
    program: &str,
    options: &[&str],
    fields: [&str; N],
    read: fn([&str; N]) -> Option<T>,
    deadline: Deadline,
) -> io::Result<Vec<T>> {
    let separator = command::separator(b"abcdefghijklmnop");
    let format = format!("--Format={}", fields.map(|field| format!("{field}:{separator}")).join(","));
    let printed = command::run(program, &[options, &["--noheader", &format]].concat(), deadline)?;
    let cells: Vec<&str> = printed.split(&separator).map(str::trim).collect();
    Ok(cells.chunks_exact(N).filter_map(|row| read(row.try_into().ok()?)).collect())
}

pub fn own_jobs(deadline: Deadline) -> io::Result<Vec<QueuedJob>> {
    jobs(&format!("--user={}", rustix::process::getuid().as_raw()), deadline)
}

/// `choice` is the option of `squeue` that picks them.
pub fn jobs(choice: &str, deadline: Deadline) -> io::Result<Vec<QueuedJob>> {
    let mut jobs = table("squeue", &["--all", "--local", choice], JOB_FIELDS, job, deadline)?;
    jobs.sort_by_key(|queued| (queued.job.id.submitted(), queued.job.id.array, queued.job.id.het));
    Ok(jobs)
}

/// Returns the GPUs in a job's four `tres-per-` fields.
pub(super) fn gpus_asked<'a>(fields: &[&'a str]) -> Vec<gres::Gres<'a>> {
    fields
        .iter()
        .flat_map(|field| gres::parse(field))
        .filter(|gres| gres.name == "gpu" && gres.count > 0)
        .collect()
}

#[allow(clippy::large_types_passed_by_value, reason = "every reader of a table has this form")]
fn job(fields: [&str; JOB_FIELDS.len()]) -> Option<QueuedJob> {
    let [raw, shown, state, name, user, partition, nodes, tres, limit, used, start, tasks, reason, rest @ ..] =
        fields;
    let [account, uid, gid, asked @ ..] = rest;
    let raw = raw.parse().ok()?;
    let state = JobState::parse(state).unwrap_or(JobState::Pending);
    let allocation = Tres(tres).allocation();
    let tasks = tasks.parse::<u32>().ok().filter(|&tasks| tasks > 0);
    let node = |name| JobNode { name, cpus: None, report: NodeReport::Unsampled };
    let start = start.parse().ok().map(UnixTime);
    let mut job = Run {
        id: JobId { raw, ..JobId::parse(shown).unwrap_or(JobId::plain(raw)) },
        submission: Submission {
            name: Some(name.into()),
            user: Some(user.into()),
            partition: Some(partition.into()),
            account: Some(account.to_owned()).filter(|account| account != "(null)"),
            ..Submission::default()
        },
        state,
        exit: None,
        started_at: start.unwrap_or_default(),
        elapsed: values::duration(used).unwrap_or_default(),
        request: Measured::Value(Request {
            time_limit: values::duration(limit),
            unlimited: limit == "UNLIMITED",
            cpus: allocation.cpus,
            tasks,
            cpus_per_task: allocation.cpus.zip(tasks).map(|(cpus, tasks)| (cpus / tasks).max(1)),
            ..Request::default()
        }),
        allocation,
        nodes: hostlist::expand(nodes).unwrap_or_default().into_iter().map(node).collect(),
        ..Run::blank()
    };
    job.spread_cpus_evenly();
    Some(QueuedJob {
        shown_as: shown.into(),
        reason: reason.into(),
        start,
        owner: Identity { uid: uid.parse().ok()?, gid: gid.parse().ok()?, groups: Vec::new() },
        has_gpus: job.allocation.gpus > Some(0) || !gpus_asked(&asked).is_empty(),
        job,
    })
}

/// A node comes once for each partition that the caller can see it in.
pub fn nodes(deadline: Deadline) -> io::Result<Vec<NodeState>> {
    table("sinfo", &["--Node", "--local"], NODE_FIELDS, |row| Some(node(row)), deadline)
}

/// Reads a node's `Gres` and `GresUsed`.
pub(super) fn gpu_stock(gres: &str, used: &str) -> Vec<GpuStock> {
    let used = gres::parse(used);
    let mut gpus = Vec::<GpuStock>::new();
    for gpu in gres::parse(gres).into_iter().filter(|gres| gres.name == "gpu") {
        let is_same = |other: &&gres::Gres<'_>| other.name == "gpu" && other.kind == gpu.kind;
        let kind = gpu.kind.unwrap_or("gpu").to_owned();
        // A type is listed once for each set of sockets.
        match gpus.iter_mut().find(|known| known.kind == kind) {
            Some(known) => known.total += gpu.count,
            None => gpus.push(GpuStock {
                kind,
                total: gpu.count,
                used: used.iter().filter(is_same).map(|other| other.count).sum(),
            }),
        }
    }
    gpus
}

fn node([name, partition, state, gres, used, reason]: [&str; 6]) -> NodeState {
    let is_down = state.contains('*')
        || ["down", "drain", "fail", "maint", "inval", "unknown", "error"]
            .iter()
            .any(|start| state.starts_with(start));
    NodeState {
        name: name.into(),
        partition: partition.into(),
        state: state.replace('*', ", not responding"),
        is_down,
        is_open: !is_down
            && !state.contains('$')
            && !["reserved", "future", "reboot"].iter().any(|start| state.starts_with(start)),
        reason: Some(reason.to_owned()).filter(|reason| reason != "none"),
        gpus: gpu_stock(gres, used),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_type_is_counted_once_and_a_silent_node_is_down() {
        let read = node([
            "a",
            "p",
            "mixed*",
            "gpu:a100:2(S:0),gpu:a100:2(S:1),gpu:t4:1,nvme:3",
            "gpu:a100:3(IDX:0-1,3),gpu:t4:0(IDX:N/A)",
            "none",
        ]);
        assert_eq!(
            read.gpus.iter().map(|gpu| (gpu.kind.as_str(), gpu.total, gpu.used)).collect::<Vec<_>>(),
            [("a100", 4, 3), ("t4", 1, 0)]
        );
        assert!(read.is_down && !read.is_open && read.reason.is_none());
        assert_eq!(node(["a", "p", "idle~", "gpu:2", "gpu:(null):1(IDX:0)", "none"]).gpus[0].used, 1);
    }
}
