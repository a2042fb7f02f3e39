#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| bedo_tests::apps(bytes));
