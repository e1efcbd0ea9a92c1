//! Sorts the rows of one form by GPU.

use anyhow::{Result, ensure};

use super::GpuLog;
use super::forms::Form;
use super::job::JobFacts;
use super::row::{Label, Row, Sample};
use super::timing::Track;
use super::unnamed::Dealer;
use crate::model::{Bytes, GpuIdentity, GpuVendor};

const MAX_GPUS: usize = 4096;
/// This many rows that name no GPU are held back to see how many GPUs wrote them.
const ROWS_TO_STUDY: usize = 32_768;
/// A query's rows say the most about a GPU, so another form needs this many times as many to be preferred.
const QUERY_ROW_WEIGHT: usize = 10;
/// AMD's driver counts its own memory as used.
const AMD_MEMORY_WHEN_EMPTY: Bytes = Bytes::mib(300);

pub struct Devices {
    pub form: Form,
    job: JobFacts,
    sources: Vec<Source>,
    has_load: bool,
}

/// The rows that bear one label. They are those of one GPU, or of several if the label is not unique.
struct Source {
    label: Label,
    rows_within_job: usize,
    held_back: Vec<Sample>,
    /// This is `None` until the rows that are held back have been studied.
    dealer: Option<Dealer>,
    tracks: Vec<Track>,
    warning: Option<String>,
}

impl Devices {
    pub fn new(form: Form, job: JobFacts) -> Self {
        Self { form, job, sources: Vec::new(), has_load: false }
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        let Row { label, mut sample } = row;
        if self.form.vendor() == GpuVendor::Amd {
            // The second die of an MI250 has no meter, and some releases print zero for it.
            sample.power_w.take_if(|watts| *watts == 0.0);
            sample.limits.power_w.take_if(|watts| *watts == 0.0);
        }
        let known = self.sources.iter().position(|source| source.label.matches(&label));
        let position = known.unwrap_or(self.sources.len());
        if known.is_none() {
            ensure!(
                position < MAX_GPUS,
                "the log seems to have more than {MAX_GPUS} GPUs; are its columns in the order given?"
            );
            self.sources.push(Source::new(label, self.job));
        }
        let job = self.job_for_dealing();
        let source = &mut self.sources[position];
        if sample.at.is_none_or(|at| job.includes(at)) {
            source.rows_within_job += 1;
            self.has_load |= sample.load.is_some();
        }
        source.add(&sample, job);
        Ok(())
    }

    /// The job's number of GPUs says nothing about one label's rows if there are other labels.
    fn job_for_dealing(&self) -> JobFacts {
        if self.sources.len() == 1 { self.job } else { JobFacts { gpus_per_node: None, ..self.job } }
    }

    /// Ranks the forms in one file. A load counts most, then being more than a snapshot, then the length.
    pub fn merit(&self) -> impl Ord + use<> {
        let rows = self.sources.iter().map(|source| source.rows_within_job).max().unwrap_or(0);
        let weight = if self.form == Form::NvidiaQuery { QUERY_ROW_WEIGHT } else { 1 };
        (self.has_load, rows > 1, rows * weight)
    }

    pub fn finish(mut self, warnings: Vec<String>) -> GpuLog {
        let mut log = GpuLog { warnings, ..GpuLog::default() };
        self.drop_partial_sources(&mut log.warnings);
        let job = self.job_for_dealing();
        let mut was_spread = false;
        let mut mixed = None;
        let mut position = 0;
        for mut source in self.sources {
            source.start_dealing(job);
            log.warnings.extend(source.warning);
            for track in source.tracks {
                let identity = identity(&source.label, self.form, position);
                position += 1;
                // A UUID is of one GPU wherever that is.
                if source.label.uuid.is_empty() {
                    mixed = mixed.or(track.sign_of_several_gpus().map(|sign| (identity.index, sign)));
                }
                let Some(totals) = track.finish() else { continue };
                log.is_timed |= totals.is_timed;
                log.length = log.length.max(totals.length);
                let spread_over = totals.time_to_spread_over(job);
                was_spread |= spread_over.is_some();
                log.gpus.push(totals.into_usage(identity, spread_over, &mut log.warnings));
            }
        }
        if let Some((index, sign)) = mixed {
            log.warnings.push(format!(
                "the rows of GPU {index} may be those of several nodes' GPUs, since {sign}; if so, its figures are \
                 wrong: give each node a log of its own, or add uuid to --query-gpu"
            ));
        }
        if was_spread {
            log.warnings
                .push("the log has no times, so its samples are spread evenly over the job's run".into());
        }
        // dcgmi lists GPUs in no fixed order.
        log.gpus.sort_by_key(|gpu| gpu.identity.index);
        log
    }

    /// Leaves out the rows that would show a GPU a second time.
    fn drop_partial_sources(&mut self, warnings: &mut Vec<String>) {
        let any = |test: fn(&Label) -> bool| self.sources.iter().any(|source| test(&source.label));
        let has_slices_and_wholes = any(|label| label.is_slice) && any(|label| !label.is_slice);
        // A row loses its label if the cell is blank, or if a table is cut above its line of figures.
        if any(Label::is_unique) && any(|label| !label.is_unique()) {
            self.sources.retain(|source| source.label.is_unique());
            warnings.push(
                "the rows that name no GPU are left out, since the log's other rows name theirs".into(),
            );
        }
        if has_slices_and_wholes {
            self.sources.retain(|source| !source.label.is_slice);
            warnings.push("the rows of MIG instances are left out, since the log has whole GPUs too".into());
        }
    }
}

impl Source {
    fn new(label: Label, job: JobFacts) -> Self {
        let (dealer, tracks) = if label.is_unique() {
            (Some(Dealer::to_one_gpu()), vec![Track::new(job)])
        } else {
            (None, Vec::new())
        };
        Self { label, rows_within_job: 0, held_back: Vec::new(), dealer, tracks, warning: None }
    }

    fn add(&mut self, sample: &Sample, job: JobFacts) {
        if let Some(dealer) = &mut self.dealer {
            if let Some(track) = self.tracks.get_mut(dealer.position_of(sample)) {
                track.add(sample);
            }
            return;
        }
        self.held_back.push(*sample);
        if self.held_back.len() == ROWS_TO_STUDY {
            self.start_dealing(job);
        }
    }

    fn start_dealing(&mut self, job: JobFacts) {
        if self.dealer.is_some() {
            return;
        }
        let (dealer, warning) = Dealer::study(&self.held_back, job.gpus_per_node);
        self.tracks = (0..dealer.gpus).map(|_| Track::new(job)).collect();
        self.dealer = Some(dealer);
        self.warning = warning;
        for sample in std::mem::take(&mut self.held_back) {
            self.add(&sample, job);
        }
    }
}

fn identity(label: &Label, form: Form, position: u32) -> GpuIdentity {
    // The name comes first, since the sample log has nvidia-smi's columns for the GPUs of any vendor.
    let vendor = GpuVendor::named_in(&label.name).unwrap_or(form.vendor());
    GpuIdentity {
        vendor: Some(vendor),
        uuid: label.uuid.clone(),
        name: label.name.clone(),
        index: label.index.unwrap_or(position),
        is_slice: label.is_slice,
        memory_when_empty: (vendor == GpuVendor::Amd).then_some(AMD_MEMORY_WHEN_EMPTY),
        ..GpuIdentity::default()
    }
}
