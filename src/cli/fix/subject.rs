//! Works out from the command line which script is to be fixed, and by which runs.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::cli::arguments::Fix;
use crate::cli::job_names;
use crate::cli::output::warn;
use crate::cli::progress::Terminal;
use crate::history::catalog::Catalog;
use crate::history::entry::Entry;
use crate::history::selection::{Selector, ensure_known, select};
use crate::history::sources;
use crate::settings::Settings;
use crate::sys::identity::Account;

pub struct Subject {
    pub script: PathBuf,
    /// These are the runs to go by. Without any, all the script's recent ones count.
    pub selectors: Vec<Selector>,
}

impl Subject {
    /// A job in the script's place only says which script is meant, so the script's other runs count too.
    pub fn of(options: &Fix, saved: Option<&Catalog>, settings: &Settings) -> Result<Self> {
        let mut words = options.job_option.after(&options.jobs);
        if let Some(script) = &options.script {
            // A bare word that is no file may be a job's name, or the name of a script in another folder.
            let is_path = script.exists() || script.components().count() > 1 || !words.is_empty();
            if job_names::is_script(script) || (is_path && job_names::by_id(script.as_os_str()).is_none()) {
                return Ok(Self {
                    script: script.clone(),
                    selectors: job_names::resolve_all(&words, saved, settings)?,
                });
            }
            words.insert(0, OsString::from(script));
        }
        let selectors = job_names::resolve_all(&words, saved, settings)?;
        let asked;
        let catalog = if let Some(saved) = saved {
            saved
        } else {
            asked = sources::named(&selectors, false, settings, &Terminal)?;
            &asked
        };
        let (chosen, unknown) = select(&catalog.entries(), &selectors);
        ensure_known(&unknown, options.sacct.as_deref())?;
        let mut scripts = chosen.iter().map(|runs| script_of(runs[0])).collect::<Result<Vec<_>>>()?;
        scripts.dedup();
        let [script] = scripts.as_slice() else {
            bail!("those jobs ran different scripts; fix one at a time")
        };
        warn(format_args!("job {} ran {}", selectors[0].0, script.display()));
        Ok(Self { script: script.clone(), selectors: Vec::new() })
    }
}

fn script_of(entry: Entry<'_>) -> Result<PathBuf> {
    let id = entry.id().submitted();
    let submission = entry.submission();
    // The path is its submitter's word, and root must change no file on that.
    let is_own = match &submission.user {
        Some(user) => Account::current().is_some_and(|account| account.name == *user),
        None => !rustix::process::geteuid().is_root(),
    };
    ensure!(is_own, "job {id} is not known to be yours, so name the script: rightsize fix SCRIPT {id}");
    let script = submission.script_path().filter(|_| submission.has_own_script());
    script.map(PathBuf::from).with_context(|| {
        format!(
            "job {id} is not known to have run a script of your own; rightsize {id} gives its next request"
        )
    })
}
