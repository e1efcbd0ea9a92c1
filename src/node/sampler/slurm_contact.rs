//! The errands for which the sampler needs Slurm, and so runs the epilogue binary: leaving its figures with the job's
//! first node in case this one dies, telling the log's node of idle GPUs, and asking whether the job still exists.
#![forbid(unsafe_code)]

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::format::encode;
use crate::model::messages::{IdleNotice, Report, Reports, SamplerSetup};
use crate::model::{NodeReport, NodeUsage};
use crate::node::{EPILOG, JOB_IS_GONE};
use crate::sys::{clock, files};

/// These two count checkpoints, which makes them 3 and 10 minutes by default.
const SHARE_EVERY: u32 = 18;
const ASK_EVERY: u32 = 60;

pub struct SlurmContact {
    program: PathBuf,
    job: u32,
    node: String,
    checkpoints: u32,
    checkpoints_without_steps: u32,
    /// Twice in a row, since after the first the epilogue may just be on its way.
    times_gone: u32,
    sharing: Option<Child>,
    asking: Option<Child>,
    telling: Option<Child>,
    last_told: Option<IdleNotice>,
}

impl SlurmContact {
    pub fn new(setup: &SamplerSetup) -> io::Result<Self> {
        Ok(Self {
            program: std::env::current_exe()?.with_file_name(EPILOG),
            job: setup.job,
            node: setup.node.clone(),
            checkpoints: 0,
            checkpoints_without_steps: 0,
            times_gone: 0,
            sharing: None,
            asking: None,
            telling: None,
            last_told: None,
        })
    }

    /// Call it at every checkpoint. False once the job, or the product, is known to be gone.
    pub fn run(&mut self, usage: NodeUsage, first_node: Option<&str>, has_no_steps: bool) -> bool {
        self.sharing.take_if(|child| !matches!(child.try_wait(), Ok(None)));
        self.checkpoints = self.checkpoints.wrapping_add(1);
        if let Some(first) = first_node.filter(|&first| first != self.node)
            && self.checkpoints.is_multiple_of(SHARE_EVERY)
            && self.sharing.is_none()
        {
            self.sharing = self.share(usage, first).ok();
        }

        if let Some(status) = self.asking.as_mut().and_then(|child| child.try_wait().ok()?) {
            self.times_gone = if status.code() == Some(JOB_IS_GONE.into()) { self.times_gone + 1 } else { 0 };
            self.asking = None;
        }
        self.checkpoints_without_steps = if has_no_steps { self.checkpoints_without_steps + 1 } else { 0 };
        if self.checkpoints_without_steps >= ASK_EVERY && self.asking.is_none() {
            self.checkpoints_without_steps = 0;
            self.asking = self.start_epilog_program("is-running", &self.node, Stdio::null()).ok();
        }
        // With the product removed, no epilogue can come and nothing can be asked.
        self.times_gone < 2 && (!has_no_steps || self.program.exists())
    }

    fn share(&self, usage: NodeUsage, first_node: &str) -> io::Result<Child> {
        let mut reports = Reports { sent_at: clock::now(), ..Reports::default() };
        let report =
            Report { as_of: reports.sent_at, last: false, content: NodeReport::Sampled(Box::new(usage)) };
        reports.add(self.job, self.node.clone(), report);
        self.send(&reports, first_node)
    }

    /// Call it at every checkpoint. It tells of each change, and again now and then in case that was lost.
    pub fn tell_of_idleness(&mut self, idle_gpus: Option<u32>, log_node: &str) {
        self.telling.take_if(|child| !matches!(child.try_wait(), Ok(None)));
        let is_news = idle_gpus != self.last_told.and_then(|told| told.idle_gpus);
        let is_reminder = self.last_told.is_some() && self.checkpoints.is_multiple_of(SHARE_EVERY);
        if (is_news || is_reminder) && self.telling.is_none() {
            let notice = IdleNotice { as_of: clock::now(), idle_gpus };
            let reports = Reports {
                sent_at: notice.as_of,
                idle: [(self.node.clone(), notice)].into(),
                ..Reports::default()
            };
            self.telling = self.send(&reports, log_node).ok();
            self.last_told = Some(notice);
        }
    }

    fn send(&self, reports: &Reports, node: &str) -> io::Result<Child> {
        self.start_epilog_program("share", node, files::in_memory(&encode(reports))?.into())
    }

    fn start_epilog_program(&self, name: &str, node: &str, stdin: Stdio) -> io::Result<Child> {
        Command::new(&self.program).args([name, &self.job.to_string(), node]).stdin(stdin).spawn()
    }
}
