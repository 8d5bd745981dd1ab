#![no_main]

libfuzzer_sys::fuzz_target!(init: kafsck::fuzzing::use_one_thread(), |input: &[u8]| kafsck::fuzzing::image(input));
