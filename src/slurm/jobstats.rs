//! The `JS1:` summary that Princeton's jobstats keeps in a job's `AdminComment`: base64 of gzip of JSON.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::usage::{
    Bytes, CpuUsage, GpuIdentity, GpuUsage, JobNode, JobUsage, Measured, MemoryUsage, NodeReport, NodeUsage,
    Seconds, Source,
};

const MAX_JSON_BYTES: u64 = 4 << 20;
const ABSENT: &str = "jobstats has no figure for it";

#[derive(Deserialize)]
struct Summary {
    nodes: BTreeMap<String, Node>,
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
pub fn import(comment: &str, job: &mut JobUsage) -> Result<(), String> {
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
