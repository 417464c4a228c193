#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| crewline_broker::fuzzing::envelope(input));
