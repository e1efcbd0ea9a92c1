//! What a sampler does about idle GPUs: the line of `idle_warning`, and the course of `idle_action`.
//!
//! Each node judges its own part of the job. Its notice goes up the job's tree to the node that runs the script, or
//! for a job without one to the first node, and only that one acts.
#![forbid(unsafe_code)]

mod course;
mod enforcer;
mod quiet;
pub mod warning;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use super::slurm_contact::SlurmContact;
use crate::model::messages::{IdleNotice, Origin, Placement, Quiet, SamplerSetup};
use crate::model::{LiveNode, Seconds};
use crate::settings::{IdleAction, IdleSettings, Settings};
use crate::sys::clock;
use enforcer::{Enforcer, Subject};
use quiet::QuietWatch;
use warning::{Warner, Warning};

pub use quiet::gpus_idle_for;

/// The job as this node's sampler knows it at a checkpoint.
pub struct Scene<'a> {
    pub setup: &'a SamplerSetup,
    pub origin: &'a Origin,
    pub placement: &'a Placement,
    pub live: &'a LiveNode,
    /// They are `None` if they could not be read just now. No order is then given.
    pub settings: Option<&'a Settings>,
    /// The sockets in which a batch job's output and script wait.
    pub output: Option<&'a OwnedFd>,
    pub script: Option<&'a OwnedFd>,
}

pub struct IdleWatch {
    warner: Warner,
    quiet: QuietWatch,
    enforcer: Enforcer,
    /// Until this uptime the job may be answering its signal, and even a short quiet is told of.
    tell_all_until: Seconds,
    checkpoint: Seconds,
    is_pressing: bool,
}

impl IdleWatch {
    /// `epilog` is the path of the epilogue's binary.
    pub fn new(setup: &SamplerSetup, epilog: PathBuf) -> Self {
        Self {
            warner: Warner::default(),
            quiet: QuietWatch::new(setup.checkpoint.into()),
            enforcer: Enforcer::new(setup.checkpoint.into(), epilog),
            tell_all_until: Seconds::ZERO,
            checkpoint: setup.checkpoint.into(),
            is_pressing: false,
        }
    }

    /// Whether the site has a job's quiet timed, as far as the settings have been read.
    pub fn is_on(&self) -> bool {
        self.enforcer.settings().action != IdleAction::Warn
    }

    /// Whether the job may be cancelled at any moment. Its GPUs are then followed live, and checkpoints come sooner.
    pub fn is_pressing(&self) -> bool {
        self.is_pressing
    }

    /// How long a node waits for a step to name the job's GPUs, before it samples all that the job may open.
    pub fn wait_for_a_step(&self) -> Seconds {
        const USUAL_WAIT: Seconds = Seconds(10.0);
        USUAL_WAIT.min(self.enforcer.settings().limit / 4.0)
    }

    /// `notices` are those of the nodes below this one, and get its own. `processes` lists the job's.
    pub fn update(
        &mut self,
        scene: &Scene<'_>,
        notices: &mut BTreeMap<String, IdleNotice>,
        contact: &mut SlurmContact,
        processes: impl FnOnce() -> Vec<u32>,
    ) {
        if let Some(settings) = scene.settings {
            self.enforcer.follow(&settings.idle);
        }
        let here = IdleNotice {
            as_of: clock::now(),
            idle_gpus: scene.setup.idle_warning.and_then(|time| warning::idle_gpus(scene.live, time)),
            quiet: self.quiet_to_tell(scene.live, processes),
        };
        notices.insert(scene.setup.node.clone(), here);
        self.warn(scene, notices);

        let subject = scene
            .settings
            .filter(|_| self.is_on())
            .map(|settings| Subject { scene, may_ask_accounting: settings.accounting });
        let knows_its_place =
            scene.origin.batch || scene.placement.log_node.is_some() || contact.has_parent();
        if let Some(subject) = subject.as_ref().filter(|_| here.quiet.is_some() && !knows_its_place) {
            self.enforcer.locate(subject);
        }
        let location = self.enforcer.location().cloned();
        if let Some(parent) = location.as_ref().and_then(|location| location.parent.clone()) {
            contact.set_parent(parent);
        }
        let decider = location
            .as_ref()
            .map(|location| location.decider.as_str())
            .or(scene.placement.log_node.as_deref());
        if !scene.origin.batch && decider != Some(&scene.setup.node) {
            contact.tell_of_idleness(notices, decider);
        } else if let Some(subject) = &subject {
            let nodes = location.map(|location| location.nodes).or(scene.placement.nodes).unwrap_or(1);
            self.enforcer.decide(notices, nodes, subject);
        }
    }

    pub fn finish(&mut self, job: u32) {
        self.enforcer.finish(job);
    }

    /// A quiet that is too short to matter is kept back, so that a working job's nodes send nothing.
    fn quiet_to_tell(&mut self, live: &LiveNode, processes: impl FnOnce() -> Vec<u32>) -> Option<Quiet> {
        /// A job that is still there this long after its limit is spared, or waits for somebody to want its GPUs.
        const PRESSING_FOR: Seconds = Seconds(60.0);
        let settings: &IdleSettings = self.enforcer.settings();
        self.is_pressing = false;
        if !self.is_on() || gpus_idle_for(live).is_none() {
            self.quiet.reset();
            return None;
        }
        let now = clock::uptime();
        let time = self.quiet.update(live, settings.spares_busy_jobs.then(processes), now)?;
        if time >= settings.limit {
            self.tell_all_until = now + course::LONGEST_LEAD;
        }
        let is_at_its_limit =
            time + self.checkpoint * 2.0 >= settings.limit && time < settings.limit + PRESSING_FOR;
        let may_be_saving = now < self.tell_all_until && time < PRESSING_FOR;
        self.is_pressing = is_at_its_limit || may_be_saving || self.enforcer.is_ending_the_job();
        (time >= settings.warning_time() || now < self.tell_all_until)
            .then_some(Quiet { gpus: live.now.gpus.len() as u32, time })
    }

    fn warn(&mut self, scene: &Scene<'_>, notices: &BTreeMap<String, IdleNotice>) {
        let (Some(idle_for), Some(output)) = (scene.setup.idle_warning, scene.output) else { return };
        let warning = |gpus| Warning {
            owner: scene.origin.owner.clone(),
            job: scene.setup.job,
            job_name: scene.origin.name.clone().unwrap_or_default(),
            gpus,
            idle_for,
        };
        let idle_gpus = warning::idle_everywhere(notices, scene.placement.nodes.unwrap_or(1));
        self.warner.update(scene.setup.job, idle_gpus.map(warning).as_ref(), output);
    }
}
