//! Who gets a message from `rightsize digest`, and how it is sent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Setting, absolute};
use crate::model::Seconds;

#[derive(Clone, Debug)]
pub struct DigestSettings {
    /// A message is due once one of these could have been freed: GPU-, core- or GiB-hours.
    pub thresholds: [f64; 3],
    /// How far back a message looks, and how long its reader then gets no other.
    pub period: Seconds,
    pub opening: Option<String>,
    pub from: Option<String>,
    /// It follows a user's name in an address. Without it, the mail program adds its own.
    pub domain: Option<String>,
    /// The users who hear of each account's jobs.
    pub leaders: BTreeMap<String, Vec<String>>,
    pub sendmail: PathBuf,
    /// It notes when each person was last written to.
    pub sent_file: PathBuf,
    /// It is cleared by a mistake in any of these settings.
    pub may_send: bool,
}

impl Default for DigestSettings {
    fn default() -> Self {
        Self {
            thresholds: [24.0, 2000.0, 20_000.0],
            period: Seconds(7.0 * 86_400.0),
            opening: None,
            from: None,
            domain: None,
            leaders: BTreeMap::new(),
            sendmail: "/usr/sbin/sendmail".into(),
            sent_file: "/var/lib/rightsize/digests-sent.json".into(),
            may_send: true,
        }
    }
}

impl DigestSettings {
    pub(super) fn set(&mut self, key: &[&str], value: &Setting) -> Result<(), String> {
        match key {
            ["gpu_hours"] => self.thresholds[0] = value.number(0.0, 1e12)?,
            ["core_hours"] => self.thresholds[1] = value.number(0.0, 1e12)?,
            ["gib_hours"] => self.thresholds[2] = value.number(0.0, 1e12)?,
            ["period"] => self.period = value.time("1m", "365d")?,
            ["opening"] => self.opening = value.unless_empty()?.map(str::to_owned),
            ["from"] => {
                self.from = value.unless_empty()?.map(|text| header_text(text, "@ <>\"")).transpose()?
            }
            ["domain"] => {
                self.domain = value.unless_empty()?.map(|text| header_text(text, "")).transpose()?
            }
            ["sendmail"] => self.sendmail = absolute(value.text()?)?,
            ["sent_file"] => self.sent_file = absolute(value.text()?)?,
            ["leaders", account] => {
                drop(self.leaders.insert(account.to_ascii_lowercase(), value.names("a user's")?))
            }
            _ => return Err("no such setting".into()),
        }
        Ok(())
    }
}

/// Takes the letters, digits and marks of a host's name, and those in `also`.
fn header_text(text: &str, also: &str) -> Result<String, String> {
    match text.chars().find(|&c| !c.is_ascii_alphanumeric() && !"._+-".contains(c) && !also.contains(c)) {
        Some(wrong) => Err(format!("{text:?} has {wrong:?}, which cannot stand in a mail's header here")),
        None => Ok(text.into()),
    }
}
