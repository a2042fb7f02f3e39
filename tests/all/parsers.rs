//! The fuzzers' targets, on seeded damage to their valid samples.

use bedo_tests::TARGETS;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};

/// With `BEDO_CORPUS`, it also writes them there for the fuzzers to start from.
#[test]
fn samples_are_valid() {
    for (name, target, samples) in TARGETS {
        for (number, sample) in samples().iter().enumerate() {
            target(sample);
            if let Some(folder) = std::env::var_os("BEDO_CORPUS")
                .map(|corpus| std::path::Path::new(&corpus).join(name))
            {
                std::fs::create_dir_all(&folder)
                    .and_then(|()| std::fs::write(folder.join(number.to_string()), sample))
                    .unwrap();
            }
        }
    }
    assert_eq!(
        bedo::simulation::read_roster(&TARGETS[4].2()[0]).unwrap()["bedos"][0]["job"],
        "On mini"
    );
    for script in &TARGETS[5].2()[..2] {
        assert!(bedo::simulation::play_streams(bedo_proto::cbor::decode(script).unwrap()) > 10_000);
    }
    let app =
        bedo::simulation::read_app(String::from_utf8(TARGETS[6].2().remove(0)).unwrap()).unwrap();
    assert!(app.contains("state=open"), "{app}");
    for answer in TARGETS[7].2() {
        let told = bedo_tests::told_of(&answer);
        assert_eq!(told.map(|items| items.len()), Some(1), "{}", String::from_utf8_lossy(&answer));
    }
}

#[test]
fn no_damage_to_a_sample_breaks_a_parser() {
    for (name, target, samples) in TARGETS {
        let samples = samples();
        for seed in 0..600 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let mut bytes = samples.choose(&mut rng).unwrap().clone();
            for _ in 0..rng.random_range(1..3) {
                let (at, from) =
                    (rng.random_range(0..bytes.len()), rng.random_range(0..bytes.len()));
                match rng.random_range(0..6) {
                    0 => bytes.truncate(at + 1),
                    1 => bytes.insert(at, rng.random()),
                    2 => bytes[at] = bytes[from],
                    3 => bytes[at] = 0xff,
                    _ => bytes[at] ^= 1 << rng.random_range(0..8),
                }
            }
            assert!(std::panic::catch_unwind(|| target(&bytes)).is_ok(), "{name}, seed {seed}");
        }
    }
}

#[test]
fn deep_nesting_and_huge_claims_are_refused_without_cost() {
    let huge = [&[0x9b][..], &[0x7f; 8]].concat();
    for bytes in [vec![0x81; 100_000], huge] {
        assert!(bedo_proto::cbor::decode::<ciborium::Value>(&bytes).is_err());
    }
    for nested in [
        "[".repeat(1_000_000),
        format!(r#"{{"bedos": [{{"id": {}{}}}]}}"#, "[".repeat(50_000), "]".repeat(50_000)),
    ] {
        assert!(bedo::simulation::read_roster(nested.as_bytes()).is_err());
    }
}
