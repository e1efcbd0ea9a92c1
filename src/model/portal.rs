//! The site's own page for a job.

use std::str::FromStr;

use crate::model::{JobId, Run};

const PLACEHOLDERS: [&str; 6] = ["{job}", "{node}", "{start}", "{end}", "{start_ms}", "{end_ms}"];
const MAX_BYTES: usize = 1000;

#[derive(Clone, Debug)]
pub struct PortalUrl(String);

impl FromStr for PortalUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_web = text.starts_with("https://") || text.starts_with("http://");
        if !is_web || text.len() > MAX_BYTES || !text.chars().all(|c| c.is_ascii_graphic()) {
            return Err(format!(
                "{text:?} is not an http:// or https:// address of printable ASCII without spaces"
            ));
        }
        if PLACEHOLDERS.iter().fold(text.to_owned(), |rest, name| rest.replace(name, "")).contains(['{', '}'])
        {
            return Err(format!("{text:?} has a brace that is not part of {}", PLACEHOLDERS.join(", ")));
        }
        Ok(Self(text.into()))
    }
}

impl PortalUrl {
    /// Returns the run's link, unless it was not a Slurm job or has not run.
    pub fn of(&self, job: &Run) -> Option<String> {
        if job.id == JobId::NONE {
            return None;
        }
        let node = job.nodes.first()?;
        let encoded = |byte: u8| match byte {
            b'-' | b'.' | b'_' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let node: String =
            if node.is_named() { node.name.bytes().map(encoded).collect() } else { String::new() };
        let start = job.started_at.0.floor();
        let end = job.ended_at().0.ceil();
        let times = [start, end, start * 1000.0, end * 1000.0].map(|time| format!("{time:.0}"));
        let values = [job.id.raw.to_string(), node].into_iter().chain(times);
        Some(
            PLACEHOLDERS
                .iter()
                .zip(values)
                .fold(self.0.clone(), |url, (name, value)| url.replace(name, &value)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::Spec;

    #[test]
    fn placeholders_are_filled_and_anything_else_is_refused() {
        let mut job = Spec::new().run();
        job.id = JobId::plain(7);
        job.nodes[0].name = "a&b".into();
        let portal: PortalUrl = "https://x.example/{job}?n={node}&from={start_ms}&to={end}".parse().unwrap();
        assert_eq!(portal.of(&job).unwrap(), "https://x.example/7?n=a%26b&from=1800000000000&to=1800003600");
        for wrong in ["javascript:alert(1)", "https://x.example/{user}", "https://x.example/a b"] {
            assert!(wrong.parse::<PortalUrl>().is_err(), "{wrong}");
        }
    }
}
