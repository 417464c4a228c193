#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| crewline_broker::fuzzing::frames(input));
