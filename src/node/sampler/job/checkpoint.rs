//! What the sampler does at each checkpoint: it saves its figures, reads the settings again, and looks for idleness.

use std::ops::ControlFlow;

use super::Sampler;
use crate::model::{Failure, LiveNode, NodeUsage};
use crate::node::log;
use crate::node::sampler::idle::{self, Scene};
use crate::settings::Settings;

impl Sampler {
    /// It breaks if the sampler should end: the site has turned us off, or no epilogue is coming.
    pub(super) fn checkpoint(&mut self) -> ControlFlow<()> {
        for step in self.steps.lost() {
            self.gpus.step_ended(step, self.clock.now());
            self.step_ended(step, None);
        }
        let live = self.live(self.clock.has_stopped());
        // With a full /run the epilogue still gets the figures over the socket.
        let saved = self.directory.save_checkpoint(&live.usage);
        if !self.directory.is_in_use() {
            return ControlFlow::Break(());
        }
        if let (Err(error), false) = (&saved, self.lacks_checkpoint) {
            log::failure(
                self.setup.job,
                Failure::Sampler,
                &format!("the sampler cannot save a checkpoint: {error}"),
            );
        }
        self.lacks_checkpoint = saved.is_err();
        self.log_gpu_trouble(&live.usage);
        let settings = self.switch.settings();
        let partition = self.origin.as_ref().and_then(|origin| origin.partition.as_deref());
        if settings.as_ref().is_some_and(|settings| !settings.covers(partition)) {
            return self.stop("the site turned rightsize off while the job ran");
        }

        self.watch_idleness(&live, settings.as_deref());
        if let Some(origin) = &self.origin {
            self.metrics.write(&self.setup, origin.owner.uid, &live);
            let has_kill =
                || !self.steps.is_empty() && (self.host.memory.oom_kills > 0 || self.steps.have_oom_kill());
            self.rescuer.update(self.setup.job, origin, has_kill);
        }
        if self.slurm_contact.run(live.usage, self.steps.is_empty()) {
            return ControlFlow::Continue(());
        }
        log::failure(
            self.setup.job,
            Failure::Epilogue,
            "the job has ended, but no epilogue came for its figures",
        );
        self.directory.remove();
        ControlFlow::Break(())
    }

    pub(super) fn log_gpu_trouble(&mut self, usage: &NodeUsage) {
        let interrupted =
            || usage.gpus.value()?.iter().find_map(|gpu| Some(gpu.interrupted.as_ref()?.to_string()));
        let trouble = self.gpus.trouble().or_else(interrupted);
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != self.gpu_trouble) {
            log::failure(self.setup.job, Failure::Gpus, &format!("the GPUs cannot be sampled: {trouble}"));
        }
        self.gpu_trouble = trouble;
    }

    fn watch_idleness(&mut self, live: &LiveNode, settings: Option<&Settings>) {
        let mut fresh = None;
        if self.idle.is_on() && idle::gpus_idle_for(live).is_some() {
            // A steady job is sampled seldom, and it must not be judged by old figures.
            self.tick();
            fresh = Some(self.live(false));
        }
        if self.idle.is_on() && self.steps.count == 0 && self.clock.now() >= self.idle.wait_for_a_step() {
            self.steps.sample_without_a_step(|| self.gpus.watch_whole_job(self.clock.now()));
        }
        let Some(origin) = &self.origin else { return };
        let scene = Scene {
            setup: &self.setup,
            origin,
            placement: &self.placement,
            live: fresh.as_ref().unwrap_or(live),
            settings,
            output: self.output.as_ref(),
            script: self.script.as_ref(),
        };
        self.idle.update(&scene, &mut self.reports.idle, &mut self.slurm_contact, || self.host.processes());
    }
}
