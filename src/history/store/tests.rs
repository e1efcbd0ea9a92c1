use proptest::prelude::*;

use super::*;
use crate::advice::{Assessment, Policy};
use crate::model::fixtures::{Spec, inventory};
use crate::model::{Bytes, JobId, RecordPart, Run};
use crate::settings::Settings;

fn store_in(directory: &Path) -> Store {
    Store { directory: directory.into(), settings: Settings::default().store }
}

fn record(job: u32) -> Record {
    let run = Run { id: JobId::plain(job), ..Spec::with_gpus(2, &[0.5]).run() };
    Record::new(vec![RecordPart { run, receipt: None }])
}

fn read(store: &Store) -> (Vec<u32>, Vec<String>) {
    let mut jobs = Vec::new();
    let mut warnings = Vec::new();
    store.scan(|_| true, |record| jobs.push(record.key.job), |warning| warnings.push(warning));
    (jobs, warnings)
}

#[test]
fn torn_and_foreign_lines_lose_nothing_else() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    store.add(&record(1), "n1").unwrap();
    let mut file = File::options().append(true).open(&store.files().unwrap()[0].path).unwrap();
    let later = r#"{"format":2,"key":{"job":9,"submitted":9,"ended_at":0},"parts":"new"}"#;
    write!(file, "hello\n\n{later}\n{}", &String::from_utf8(record_v1::write(&record(2))).unwrap()[..500])
        .unwrap();
    store.add(&record(3), "n1").unwrap();

    let (jobs, warnings) = read(&store);
    assert_eq!(jobs, [1, 3]);
    let expected = [":2: skipped: it is torn", ":4: skipped: it is in format 2", ":5: skipped: it is torn"];
    assert!(
        warnings.len() == 3 && warnings.iter().zip(expected).all(|(warning, part)| warning.contains(part)),
        "{warnings:?}"
    );
}

#[test]
fn it_prunes_by_size_and_age_and_only_its_own_files() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = store_in(directory.path());
    store.settings.max_size = Bytes::kib(200);
    for name in ["2020-01.n1.jsonl", "notes.jsonl"] {
        File::create(directory.path().join(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    store.add(&record(0), "n1").unwrap();
    assert!(!directory.path().join("2020-01.n1.jsonl").exists());
    for job in 1..=300 {
        store.add(&record(job), "n1").unwrap();
    }
    let size: u64 = store.files().unwrap().iter().map(|file| file.size).sum();
    assert!((150_000..=205_000).contains(&size), "{size}");
    assert_eq!(read(&store).0.iter().max(), Some(&300));
    assert!(directory.path().join("notes.jsonl").exists());
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_damaged_record_is_refused_or_can_be_shown(damage in crate::testing::damage()) {
        if let Ok(Some(record)) = record_v1::read(&damage.to(record_v1::write(&record(1))), |_| true) {
let parts: Vec<_> = record.parts.into_iter().map(|part| Assessment::of(part.run, &inventory(), &Policy::default())).collect();
            prop_assert!(crate::render::report(&parts).bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)));
        }
    }
}
