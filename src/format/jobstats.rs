//! The `JS1:` summary that Princeton's jobstats keeps in a job's `AdminComment`: base64 of gzip of JSON.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::frozen::Frozen;
use crate::model::{
    Bytes, CpuUsage, GpuIdentity, GpuSharing, GpuUsage, JobNode, Measured, MemoryUsage, NodeReport,
    NodeUsage, Reason, Run, Seconds, Source,
};

const MAX_JSON_BYTES: u64 = 4 << 20;
/// The size of the column in slurmdbd.
const MAX_COMMENT_BYTES: usize = 65_535;
const ABSENT: Reason = Reason::NotInComment;

#[derive(Deserialize)]
struct Summary {
    nodes: BTreeMap<String, Node>,
    /// The run's length in seconds. A value of another type does not spoil the rest.
    #[serde(default)]
    total_time: serde_json::Value,
    rightsize: Option<Ours>,
}

/// The key that marks a comment as ours.
#[derive(Deserialize)]
struct Ours {
    findings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    cpus: Option<f64>,
    total_time: Option<f64>,
    total_memory: Option<f64>,
    used_memory: Option<f64>,
    gpu_utilization: BTreeMap<String, Option<f64>>,
    gpu_used_memory: BTreeMap<String, Option<f64>>,
    gpu_total_memory: BTreeMap<String, Option<f64>>,
}

/// Gives the job's nodes the comment's figures. Any other comment is left alone.
pub fn import(comment: &str, job: &mut Run) -> Result<(), String> {
    let Some(encoded) = comment.strip_prefix("JS1:").filter(|rest| !matches!(*rest, "Short" | "None")) else {
        return Ok(());
    };
    let mut summary = decode(encoded)
        .map_err(|why| format!("job {}: its JS1: comment is left out, since {why}", job.id))?;
    if job.nodes.iter().all(|node| !node.is_named()) {
        for (node, name) in job.nodes.iter_mut().zip(summary.nodes.keys()) {
            node.name.clone_from(name);
        }
    }
    if let Some(seconds) = summary.total_time.as_u64().filter(|_| job.lacks_elapsed) {
        job.elapsed = Seconds(seconds as f64);
        job.lacks_elapsed = false;
    }
    let blank = NodeUsage::unsampled(job.started_at, job.elapsed, ABSENT);
    for node in &mut job.nodes {
        // A node that ran no step keeps that finding, unless work was started there outside Slurm.
        let is_idle = |figures: &Node| {
            node.report == NodeReport::NoStep && figures.total_time.unwrap_or(0.0) < job.elapsed.0 * 0.05
        };
        if let Some(figures) = summary.nodes.remove(&node.name).filter(|figures| !is_idle(figures)) {
            fill(node, &figures, blank.clone());
        }
    }
    Ok(())
}

/// The rules that fired at the job's end, if the comment is ours.
pub fn findings(comment: &str) -> Option<Vec<String>> {
    Some(decode(comment.strip_prefix("JS1:")?).ok()?.rightsize?.findings)
}

/// Returns `None` if no node was measured throughout, since the form cannot say that a figure is partial.
pub fn export(job: &Run, findings: &[&str]) -> io::Result<Option<String>> {
    let nodes: serde_json::Map<_, _> =
        job.nodes.iter().filter_map(|node| Some((node.name.clone(), exported(job, node)?))).collect();
    if nodes.is_empty() {
        return Ok(None);
    }
    let gpus = job.allocation.gpus.unwrap_or(0).max(job.gpus().count() as u32);
    let summary = json!({"total_time": job.elapsed.0.round() as u64, "gpus": gpus, "nodes": nodes, "rightsize": {"findings": findings}});
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(summary.to_string().as_bytes())?;
    let comment = format!("JS1:{}", BASE64.encode(packed.finish()?));
    if comment.len() > MAX_COMMENT_BYTES {
        return Err(io::Error::other("the summary is over the column's 64 KiB"));
    }
    Ok(Some(comment))
}

fn exported(job: &Run, node: &JobNode) -> Option<Value> {
    let (time, peak) = match node.usage() {
        _ if !node.is_complete() => return None,
        Some(usage) => (usage.cpu.value()?.time, usage.memory.value()?.peak),
        None => (Seconds::ZERO, Bytes::ZERO),
    };
    let mut figures = json!({"total_time": time.freeze(), "cpus": node.cpus.unwrap_or(0)});
    if let Some(allocated) = job.memory_on(node) {
        (figures["total_memory"], figures["used_memory"]) = (json!(allocated.0), json!(peak.0));
    }
    // reportseff takes a listed GPU's missing figure for zero, so one that lacks any is left out.
    let gpus = node.usage().and_then(|usage| usage.gpus.value()).into_iter().flatten().enumerate();
    for (number, gpu) in gpus.filter(|(_, gpu)| node.sampled(gpu) && gpu.sharing != GpuSharing::Unconfirmed) {
        if let (Some(busy), Some(peak), Some(total)) =
            (gpu.busy(), gpu.memory_peak.value(), gpu.identity.memory_total)
        {
            let number = number.to_string();
            figures["gpu_utilization"][&number] = json!((busy * 1000.0).round() / 10.0);
            figures["gpu_used_memory"][&number] = json!(peak.0);
            figures["gpu_total_memory"][&number] = json!(total.0);
        }
    }
    Some(figures)
}

fn decode(encoded: &str) -> Result<Summary, &'static str> {
    let packed = BASE64.decode(encoded).map_err(|_| "it is not base64")?;
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice())
        .take(MAX_JSON_BYTES + 1)
        .read_to_end(&mut json)
        .map_err(|_| "it is not gzip data")?;
    if json.len() as u64 > MAX_JSON_BYTES {
        return Err("it unpacks to more than the limit of 4 MiB");
    }
    serde_json::from_slice(&json).map_err(|_| "it is not jobstats' JSON")
}

fn fill(node: &mut JobNode, figures: &Node, mut usage: NodeUsage) {
    let known = |figure: Option<f64>| figure.filter(|figure| (0.0..1e18).contains(figure));
    let bytes = |figure| known(figure).map(|bytes| Bytes(bytes as u64));
    node.cpus = known(figures.cpus).map(|cpus| cpus as u32).filter(|&cpus| cpus > 0).or(node.cpus);
    usage.memory_allocated = bytes(figures.total_memory).filter(|&memory| memory > Bytes::ZERO);
    usage.cpu = Measured::from_option(
        known(figures.total_time).map(|time| CpuUsage::total(Source::Imported, Seconds(time))),
        ABSENT,
    );
    usage.memory = Measured::from_option(
        bytes(figures.used_memory).map(|peak| MemoryUsage::peak(Source::Imported, peak)),
        ABSENT,
    );
    let mut numbers: Vec<&String> =
        figures.gpu_total_memory.keys().chain(figures.gpu_utilization.keys()).collect();
    numbers.sort_by_key(|number| (number.len(), *number));
    numbers.dedup();
    let gpu = |number: &String| {
        let of = |figures: &BTreeMap<String, Option<f64>>| figures.get(number).copied().flatten();
        let identity = GpuIdentity {
            index: number.parse().unwrap_or(0),
            memory_total: bytes(of(&figures.gpu_total_memory)),
            ..GpuIdentity::default()
        };
        GpuUsage {
            utilization: Measured::from_option(
                known(of(&figures.gpu_utilization)).map(|percent| (percent / 100.0).min(1.0) as f32),
                ABSENT,
            ),
            memory_peak: Measured::from_option(bytes(of(&figures.gpu_used_memory)), ABSENT),
            sampled: usage.watched,
            ..GpuUsage::blank(identity, ABSENT)
        }
    };
    usage.gpus = Measured::Value(numbers.into_iter().map(gpu).collect());
    node.report = NodeReport::Sampled(Box::new(usage));
}
