//! The symbols that Slurm looks up. Each hook is routed by context, behind a panic guard.
#![allow(unsafe_code, non_upper_case_globals)]

use std::ffi::{c_char, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use once_cell::sync::Lazy;

use super::client::Client;
use super::ffi::{self, Context, Spank, raw};
use super::options::{DECLARATIONS, Options};
use super::step::Step;
use super::watch::Watch;
use super::{helpers, origin, submit};

#[unsafe(no_mangle)]
pub static plugin_name: [u8; 10] = *b"rightsize\0";
#[unsafe(no_mangle)]
pub static plugin_type: [u8; 6] = *b"spank\0";
#[unsafe(no_mangle)]
pub static plugin_version: u32 = raw::SLURM_VERSION_NUMBER;

#[derive(Default)]
struct Plugin {
    options: Options,
    client: Option<Client>,
    step: Option<Step>,
    watch: Option<Watch>,
}

static PLUGIN: Lazy<Mutex<Plugin>> = Lazy::new(|| {
    // The default hook would print into the job's output. This library has its own copy of std.
    panic::set_hook(Box::new(|panic| {
        let job = std::env::var("SLURM_JOB_ID").ok().and_then(|job| job.parse().ok());
        let job = job.unwrap_or_else(|| STEPS_JOB.load(Ordering::Relaxed));
        ffi::log(&format!("job {job}: {panic}; the plugin is off for the rest of this process"))
    }));
    Mutex::default()
});
/// In slurmstepd, a panic is logged for this job.
static STEPS_JOB: AtomicU32 = AtomicU32::new(0);
static PANICKED: AtomicBool = AtomicBool::new(false);

/// Runs `work` unless an earlier hook panicked. It never waits for the lock, which a fork could have copied held.
fn guarded<T>(work: impl FnOnce(&mut Plugin) -> T) -> Option<T> {
    if PANICKED.load(Ordering::Relaxed) {
        return None;
    }
    let attempt = AssertUnwindSafe(|| PLUGIN.try_lock().ok().map(|mut plugin| work(&mut plugin)));
    panic::catch_unwind(attempt).inspect_err(|_| PANICKED.store(true, Ordering::Relaxed)).ok()?
}

macro_rules! hooks {
    ($($symbol:ident => $method:ident,)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $symbol(handle: raw::spank_t, count: c_int, words: *const *const c_char) -> c_int {
            // SAFETY: Slurm calls this with its handle and the plugstack line's words.
            guarded(|plugin| plugin.$method(&unsafe { Spank::new(handle, count, words) }));
            0
        }
    )*};
}

hooks! {
    slurm_spank_init => init,
    slurm_spank_init_post_opt => options_read,
    slurm_spank_local_user_init => step_allocated,
    slurm_spank_task_post_fork => task_forked,
    slurm_spank_task_init => in_task,
    slurm_spank_task_exit => task_ended,
    slurm_spank_exit => exit,
    slurm_spank_job_epilog => epilog,
}

/// A wrong value stops a client. A node, which sees one only if the client was bypassed, ignores it.
unsafe extern "C" fn option_given(index: c_int, value: *const c_char, remote: c_int) -> c_int {
    let refused = guarded(|plugin| {
        // SAFETY: Slurm passes a string, or null for a bare option.
        let problem = plugin.options.set(index, &unsafe { ffi::text(value) }).err();
        let problem = if remote == 0 { problem } else { None };
        problem.inspect(|problem| ffi::error(problem)).is_some()
    });
    if refused == Some(true) { -1 } else { 0 }
}

impl Plugin {
    fn init(&mut self, spank: &Spank) {
        let context = ffi::context();
        if context != Context::Other {
            for (index, option) in (0..).zip(&DECLARATIONS) {
                spank.register(option, index, Some(option_given));
            }
        }
        if matches!(context, Context::Srun | Context::Allocator) {
            self.client = Some(Client::new());
        }
    }

    fn options_read(&mut self, spank: &Spank) {
        match ffi::context() {
            Context::Allocator => {
                ffi::export(Options::JOB_VARIABLE, self.options.gpu_sample_text());
                origin::export_command_line();
                submit::before_submission(spank, &self.options);
            }
            Context::Step => {
                STEPS_JOB.store(spank.job_id().unwrap_or(0), Ordering::Relaxed);
                self.watch = Watch::prepare(spank);
                if self.watch.is_none() {
                    self.options.fill_from_job(spank);
                    self.step = Step::prepare(spank, &self.options);
                }
            }
            Context::Srun | Context::Other => {}
        }
    }

    fn step_allocated(&mut self, spank: &Spank) {
        if let Some(client) = &mut self.client {
            client.step_allocated(spank);
        }
    }

    fn task_forked(&mut self, spank: &Spank) {
        if let Some(step) = &mut self.step {
            step.task_forked(spank);
        }
        if let Some(watch) = &mut self.watch {
            watch.task_forked(spank);
        }
    }

    fn in_task(&mut self, spank: &Spank) {
        if let Some(step) = self.step.as_ref()
            && spank.task_index() == Some(0)
        {
            step.in_first_task(spank);
        }
        if let Some(watch) = self.watch.as_ref()
            && spank.task_index() == Some(0)
        {
            watch.pass_on_frames();
        }
    }

    fn task_ended(&mut self, spank: &Spank) {
        if let Some(step) = &mut self.step {
            step.task_ended(spank);
        }
        if let Some(watch) = &self.watch {
            watch.task_ended();
        }
    }

    fn exit(&mut self, spank: &Spank) {
        if let Some(step) = self.step.take() {
            step.end(spank);
        }
        if let Some(client) = self.client.take() {
            client.exit(spank, &self.options);
        }
    }

    #[allow(clippy::unused_self, reason = "every hook has the same form")]
    fn epilog(&mut self, spank: &Spank) {
        if let Some(job) = spank.job_id() {
            // Here the process's environment is the one that slurmd builds for an Epilog.
            helpers::run_epilogue(job, &spank.arguments, std::env::vars_os().collect());
        }
    }
}
