#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ringwall_proxy::invariants::call(bytes));
