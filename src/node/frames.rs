//! What `rightsize watch` receives through srun: each node's [`LiveNode`], again and again.
//!
//! Slurm keeps only lines under 1 KiB whole when it merges tasks' output, so a frame is cut into lines:
//! `NODE + PIECE`, then `NODE . PIECE` for the last. `NODE - ` says that no more will come.

use std::collections::BTreeMap;

use crate::format::{decode, encode};
use crate::model::LiveNode;

/// A step with exactly this command is one of ours. Without the plugin it ends at once, having done nothing.
pub const COMMAND: [&str; 2] = ["/bin/true", "rightsize-watch"];
pub const MAX_BYTES: usize = 160 << 10;
const PIECE_BYTES: usize = 700;
const MAX_NODES: usize = 1 << 16;

pub fn frame(node: &str, live: &LiveNode) -> Vec<u8> {
    let json = encode(live);
    let last = json.len().saturating_sub(1) / PIECE_BYTES;
    let line = |(index, piece): (usize, &[u8])| {
        [node.as_bytes(), if index == last { b" . " } else { b" + " }, piece, b"\n"].concat()
    };
    json.chunks(PIECE_BYTES).enumerate().flat_map(line).collect()
}

pub fn end(node: &str) -> Vec<u8> {
    format!("{node} - \n").into_bytes()
}

#[derive(Default)]
pub struct Assembler(BTreeMap<String, Vec<u8>>);

impl Assembler {
    /// Returns a node with its frame once that is whole, or with `None` at its end. Other lines are passed over.
    pub fn take(&mut self, line: &[u8]) -> Option<(String, Option<LiveNode>)> {
        let mut parts = line.strip_suffix(b"\n").unwrap_or(line).splitn(3, |&byte| byte == b' ');
        let node = str::from_utf8(parts.next()?).ok()?.to_owned();
        let mark = parts.next()?;
        let piece = parts.next()?;
        let mut held = self.0.remove(&node).unwrap_or_default();
        held.extend(piece);
        match mark {
            b"+" if held.len() <= MAX_BYTES && self.0.len() < MAX_NODES => {
                self.0.insert(node, held).and(None)
            }
            b"." => Some((node, Some(decode(&held).ok()?))),
            b"-" => Some((node, None)),
            _ => None,
        }
    }
}
