use proptest::prelude::*;

use super::read;

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn even_samples_give_their_plain_mean_wherever_the_log_is_cut(percents in prop::collection::vec(0..=100_u32, 2..50), cut in 0..18_usize) {
        let rows: Vec<String> = (0..).zip(&percents).map(|(index, percent)| format!("{}, {percent} %, 10 MiB\n", 1_700_000_000 + 5 * index)).collect();
        let text = format!("timestamp, utilization.gpu [%], memory.used [MiB]\n{}{}", rows.concat(), &"1800000000, 100 %, 10 MiB"[..cut]);
        let job = read(text.as_bytes(), None).unwrap().alone("log");
        let mean = f64::from(percents.iter().sum::<u32>()) / percents.len() as f64 / 100.0;
        prop_assert!((job.gpus().next().unwrap().1.busy().unwrap() - mean).abs() < 1e-4);
    }

    #[test]
    fn any_rows_are_refused_or_give_shares(rows in prop::collection::vec(r#"([0-9]{0,12}|\[N/A\]|2025/01/01 00:00:0[0-9]|"|é)(, ([0-9.]{0,3}|\[N/A\])){0,3}"#, 0..12)) {
        if let Ok(log) = read(format!("timestamp, index, utilization.gpu\n{}", rows.join("\n")).as_bytes(), None) {
            prop_assert!(log.alone("log").gpus().all(|(_, gpu)| gpu.busy().is_none_or(|busy| (0.0..=1.0).contains(&busy))));
        }
    }
}
