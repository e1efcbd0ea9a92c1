//! The site's settings, and the options that users give a job.
#![forbid(unsafe_code)]

mod digest;
mod idle;
mod load;
mod options;
mod plugstack;
pub mod policy;
mod value;

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::advice::Policy;
use crate::model::{Bytes, Seconds};

pub use digest::DigestSettings;
pub use idle::{IdleAction, IdleSettings};
pub use load::SettingsFile;
pub use options::{Destination, GpuSample, LogPattern};
pub use plugstack::{PluginLine, cluster_name, plugin_arguments, plugin_lines, plugstack_file};

pub use value::Setting;

#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: bool,
    /// Empty for all.
    pub partitions: Vec<String>,
    pub output: Destination,
    pub gpu_sampling: GpuSampling,
    pub interval: Duration,
    pub checkpoint: Duration,
    pub deadline: Duration,
    pub confine_probe: bool,
    pub sample_log_max_size: Bytes,
    pub idle_warning: Option<Seconds>,
    /// Whether a job's end may ask slurmdbd.
    pub accounting: bool,
    pub admin_comment: bool,
    /// Whether `sbatch` warns of large waste or a likely kill.
    pub submit_hint: bool,
    /// Whether `--rightsize-auto` is honoured.
    pub auto: bool,
    pub prometheus_dir: Option<PathBuf>,
    /// Where `rightsize checkup` looks, in the form of [`StoreSettings::directory`].
    pub scratch: Vec<String>,
    pub store: StoreSettings,
    pub site_store: SiteStoreSettings,
    /// Whether each run's flat row goes to syslog.
    pub syslog: bool,
    pub idle: IdleSettings,
    pub digest: DigestSettings,
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuSampling {
    Always,
    OptIn,
    /// A job cannot turn it off.
    Forced,
}

#[derive(Clone, Debug)]
pub struct SiteStoreSettings {
    pub directory: Option<PathBuf>,
    /// The name of the user who writes it.
    pub user: String,
    pub max_age: Duration,
    pub max_size: Bytes,
}

#[derive(Clone, Debug)]
pub struct StoreSettings {
    /// Starts with `~/`, or holds `%u`. `None` if nothing is stored.
    pub directory: Option<String>,
    pub max_age: Duration,
    pub max_size: Bytes,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            partitions: Vec::new(),
            output: Destination::Stdout,
            gpu_sampling: GpuSampling::Always,
            interval: Duration::from_secs(1),
            checkpoint: Duration::from_secs(10),
            deadline: Duration::from_secs(3),
            confine_probe: true,
            sample_log_max_size: Bytes::mib(256),
            idle_warning: Some(Seconds::minutes(30.0)),
            accounting: true,
            admin_comment: false,
            submit_hint: true,
            auto: true,
            prometheus_dir: None,
            scratch: Vec::new(),
            store: StoreSettings {
                directory: Some("~/.local/state/rightsize".into()),
                max_age: Duration::from_secs(180 * 86_400),
                max_size: Bytes::mib(200),
            },
            site_store: SiteStoreSettings {
                directory: None,
                user: "root".into(),
                max_age: Duration::from_secs(400 * 86_400),
                max_size: Bytes::gib(50),
            },
            syslog: false,
            idle: IdleSettings::default(),
            digest: DigestSettings::default(),
            policy: Policy::default(),
        }
    }
}

impl Settings {
    /// Whether jobs in `partition` are measured. An unknown partition passes.
    pub fn covers(&self, partition: Option<&str>) -> bool {
        self.enabled
            && (self.partitions.is_empty()
                || partition.is_none_or(|name| self.partitions.iter().any(|listed| listed == name)))
    }

    /// The interval that an option, or the lack of one, stands for. `None` is off.
    pub fn gpu_interval(&self, option: Option<GpuSample>) -> Option<Duration> {
        /// The drivers' own record of the load reaches back this far, so samples this close miss nothing.
        const LONGEST_FORCED_INTERVAL: Duration = Duration::from_secs(5);
        match (option, self.gpu_sampling) {
            (Some(GpuSample::Every(interval)), GpuSampling::Forced) => {
                Some(interval.min(self.interval.max(LONGEST_FORCED_INTERVAL)))
            }
            (Some(GpuSample::Every(interval)), _) => Some(interval),
            (Some(GpuSample::On), _) | (_, GpuSampling::Forced) | (None, GpuSampling::Always) => {
                Some(self.interval)
            }
            (Some(GpuSample::Off), _) | (None, GpuSampling::OptIn) => None,
        }
    }

    /// Sets one key, given as its path of tables. On an error nothing changes.
    fn set(&mut self, key: &[&str], value: &Setting) -> Result<(), String> {
        let within = |low: &str, high: &str| value.time(low, high).map(Seconds::duration);
        match key {
            ["enabled"] => self.enabled = value.flag()?,
            ["partitions"] => self.partitions = value.names("a partition's")?,
            ["output"] => self.output = value.text()?.parse()?,
            ["gpu_sampling"] => {
                self.gpu_sampling = match value.text()?.to_ascii_lowercase().as_str() {
                    "always" => GpuSampling::Always,
                    "opt-in" => GpuSampling::OptIn,
                    "forced" => GpuSampling::Forced,
                    other => return Err(format!("{other:?} is not \"always\", \"opt-in\" or \"forced\"")),
                }
            }
            ["interval"] => self.interval = within("100ms", "10m")?,
            ["checkpoint"] => self.checkpoint = within("100ms", "1h")?,
            ["deadline"] => self.deadline = within("500ms", "1m")?,
            ["confine_probe"] => self.confine_probe = value.flag()?,
            ["sample_log_max_size"] => self.sample_log_max_size = value.size()?,
            ["store_dir"] => self.store.directory = store_directory(value.text()?)?,
            ["store_max_age"] => self.store.max_age = within("1d", "36500d")?,
            ["store_max_size"] => self.store.max_size = value.size()?,
            ["idle_warning"] if value.text()?.eq_ignore_ascii_case("off") => self.idle_warning = None,
            ["idle_warning"] => {
                self.idle_warning = Some(value.time("1s", "365d").map_err(|problem| problem + ", or off")?)
            }
            [key] if key.starts_with("idle_") => self.idle.set(key, value)?,
            ["site_store"] => self.site_store.directory = value.unless_empty()?.map(absolute).transpose()?,
            ["site_store_user"] => self.site_store.user = value.name("a user's")?,
            ["site_store_max_age"] => self.site_store.max_age = within("1d", "36500d")?,
            ["site_store_max_size"] => self.site_store.max_size = value.size()?,
            ["syslog"] => self.syslog = value.flag()?,
            ["digest", key @ ..] => self.digest.set(key, value)?,
            ["accounting"] => self.accounting = value.flag()?,
            ["admin_comment"] => self.admin_comment = value.flag()?,
            ["submit_hint"] => self.submit_hint = value.flag()?,
            ["auto"] => self.auto = value.flag()?,
            ["prometheus_dir"] => self.prometheus_dir = value.unless_empty()?.map(absolute).transpose()?,
            ["scratch"] => {
                self.scratch =
                    value.list().iter().map(|path| users_directory(path)).collect::<Result<_, _>>()?
            }
            _ => policy::set(&mut self.policy, key, value)?,
        }
        Ok(())
    }
}

fn absolute(text: &str) -> Result<PathBuf, String> {
    if text.starts_with('/') { Ok(text.into()) } else { Err(format!("{text:?} is not an absolute path")) }
}

fn users_directory(text: &str) -> Result<String, String> {
    if text.starts_with("~/") || (text.starts_with('/') && text.contains("%u")) {
        Ok(text.into())
    } else {
        Err(format!("{text:?} is not a path that starts with ~/, or an absolute path with %u"))
    }
}

fn store_directory(text: &str) -> Result<Option<String>, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    users_directory(text).map(Some).map_err(|problem| problem + ", or \"none\"")
}

/// One user's directory, from a setting that starts with `~/` or holds `%u`.
pub fn directory_of(pattern: &str, user: &str, home: &Path) -> PathBuf {
    let path = pattern.replace("%u", user);
    path.strip_prefix("~/").map_or_else(|| PathBuf::from(&path), |rest| home.join(rest))
}
