//! The values of `--gpu-sample`, `--gpu-sample-log` and `--rightsize`.

use std::str::FromStr;
use std::time::Duration;

use crate::model::Seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuSample {
    Off,
    /// The GPUs are sampled at the site's interval.
    On,
    Every(Duration),
}

impl FromStr for GpuSample {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            // Slurm passes a bare option on as either of the first two.
            "" | "(null)" | "on" => Ok(Self::On),
            "off" => Ok(Self::Off),
            _ => Seconds::parse_between(text, "100ms", "10m")
                .map(|time| Self::Every(time.duration()))
                .map_err(|problem| format!("{problem}, or off")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Stdout,
    Stderr,
    Off,
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "stdout" => Ok(Self::Stdout),
            "stderr" => Ok(Self::Stderr),
            "off" => Ok(Self::Off),
            _ => Err(format!("{text:?} is not stdout, stderr or off")),
        }
    }
}

/// A file name in which `%j`, `%N` and `%%` expand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogPattern(String);

impl FromStr for LogPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > 2048 || text.ends_with('/') || text.contains(char::is_control) {
            return Err(format!("{text:?} is not a file name"));
        }
        let mut chars = text.chars();
        while chars.any(|c| c == '%') {
            if !matches!(chars.next(), Some('j' | 'N' | '%')) {
                return Err(format!("{text:?} has a % that is not %j (the job), %N (the node) or %%"));
            }
        }
        Ok(Self(text.into()))
    }
}

impl LogPattern {
    /// With `several_nodes` and no `%N`, the node's name goes before the extension: a file has one writer.
    pub fn expand(&self, job: u32, node: &str, several_nodes: bool) -> String {
        let pieces = || self.0.split("%%");
        let expanded: Vec<_> =
            pieces().map(|piece| piece.replace("%j", &job.to_string()).replace("%N", node)).collect();
        let mut name = expanded.join("%");
        if several_nodes && !pieces().any(|piece| piece.contains("%N")) {
            let file = name.rfind('/').map_or(0, |slash| slash + 1);
            let extension = name.rfind('.').filter(|&dot| dot > file).unwrap_or(name.len());
            name.insert_str(extension, &format!(".{node}"));
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_option_reads_as_on_however_slurm_passes_it() {
        assert_eq!(["", "(null)"].map(str::parse), [Ok(GpuSample::On), Ok(GpuSample::On)]);
        assert_eq!("OFF".parse(), Ok(GpuSample::Off));
    }

    #[test]
    fn every_node_gets_its_own_log() {
        let expand = |pattern: &str, several| pattern.parse::<LogPattern>().unwrap().expand(7, "n1", several);
        assert_eq!(expand("gpu-%j.csv", false), "gpu-7.csv");
        assert_eq!(expand("gpu-%j.csv", true), "gpu-7.n1.csv");
        assert_eq!(expand("a.b/%N-100%%", true), "a.b/n1-100%");
        assert_eq!(expand("a.b/.%%N", true), "a.b/.%N.n1");
        assert!("gpu-%x.csv".parse::<LogPattern>().unwrap_err().contains("%j"));
    }
}
