//! What the site does about a job whose GPUs all stand idle.

use serde::{Deserialize, Serialize};

use super::Setting;
use crate::format::as_frozen;
use crate::model::Seconds;

/// The warning comes this long before the limit, or halfway to it if that is later.
const LONGEST_NOTICE: Seconds = Seconds::minutes(30.0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IdleAction {
    Warn,
    DryRun,
    Cancel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdleSettings {
    pub action: IdleAction,
    #[serde(with = "as_frozen")]
    pub limit: Seconds,
    /// A job that is loading, compiling or computing is not idle.
    pub spares_busy_jobs: bool,
    /// A job is cancelled only while another waits for such GPUs.
    pub needs_waiting_job: bool,
    pub exempt_users: Vec<String>,
    pub exempt_accounts: Vec<String>,
    pub exempt_qos: Vec<String>,
    pub exempt_partitions: Vec<String>,
}

impl Default for IdleSettings {
    fn default() -> Self {
        Self {
            action: IdleAction::Warn,
            limit: Seconds::minutes(120.0),
            spares_busy_jobs: true,
            needs_waiting_job: true,
            exempt_users: Vec::new(),
            exempt_accounts: Vec::new(),
            exempt_qos: Vec::new(),
            exempt_partitions: Vec::new(),
        }
    }
}

impl IdleSettings {
    /// How long before the limit a job is warned.
    pub fn notice(&self) -> Seconds {
        LONGEST_NOTICE.min(self.limit / 2.0)
    }

    /// How long a job has been idle when it is warned.
    pub fn warning_time(&self) -> Seconds {
        self.limit - self.notice()
    }

    pub(super) fn set(&mut self, key: &str, value: &Setting) -> Result<(), String> {
        match key {
            "idle_action" => {
                self.action = match value.text()?.to_ascii_lowercase().as_str() {
                    "warn" => IdleAction::Warn,
                    "dry-run" => IdleAction::DryRun,
                    "cancel" => IdleAction::Cancel,
                    other => return Err(format!("{other:?} is not \"warn\", \"dry-run\" or \"cancel\"")),
                }
            }
            // Elsewhere a bare number is seconds, but here one that was meant as minutes would end jobs at once.
            "idle_limit" if value.text()?.parse::<f64>().is_ok() => {
                return Err("it needs a unit, as in \"2h\"".into());
            }
            "idle_limit" => self.limit = value.time("1s", "365d")?,
            "idle_spare_busy" => self.spares_busy_jobs = value.flag()?,
            "idle_needs_waiting" => self.needs_waiting_job = value.flag()?,
            "idle_exempt_users" => self.exempt_users = value.names("a user's")?,
            "idle_exempt_accounts" => self.exempt_accounts = value.names("an account's")?,
            "idle_exempt_qos" => self.exempt_qos = value.names("a QOS's")?,
            "idle_exempt_partitions" => self.exempt_partitions = value.names("a partition's")?,
            _ => return Err("no such setting".into()),
        }
        Ok(())
    }
}
