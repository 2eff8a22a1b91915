//! These tests decode recordings of each harness's real output.

use super::*;

fn decode(kind: HarnessKind, stream: &[u8], exit: u8) -> (Vec<Activity>, Usage, Ending) {
    let mut decoder = Decoder::new(Some(kind));
    let activities = stream.chunks(7).flat_map(|chunk| decoder.stdout(chunk)).collect();
    let ending = decoder.finish(exit);
    (activities, decoder.usage(), ending)
}

fn recording(kind: HarnessKind, case: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/harness/recordings");
    std::fs::read(format!("{folder}/{}-{case}.jsonl", kind.name())).unwrap()
}

#[test]
fn one_exchange_reads_the_same_from_every_harness() {
    let costs = [Some(12.0), None, Some(12.0), None];
    for ((name, kind), cost) in HarnessKind::ALL.into_iter().zip(costs) {
        let (activities, usage, ending) = decode(kind, &recording(kind, "ok"), 0);
        let [
            Activity::Session { .. },
            Activity::Tool { input, .. },
            Activity::ToolResult { ok: true, .. },
            Activity::Text { text },
        ] = &activities[..]
        else {
            panic!("{name}: {activities:?}");
        };
        assert!(input.contains("echo hello > hello.txt") && text == "Done.", "{name}");
        assert_eq!((ending.reply.trim(), ending.fault), ("Done.", None), "{name}");
        assert_eq!(usage.tokens, Some(Tokens { input: 200, cached: 0, output: 40 }), "{name}");
        assert_eq!(usage.cost.map(|cost| (cost * 1e4).round()), cost, "{name}");
    }
}

#[test]
fn a_refused_key_is_told_from_other_faults() {
    for ((name, kind), exit) in HarnessKind::ALL.into_iter().zip([1, 1, 1, 145]) {
        let (.., ending) = decode(kind, &recording(kind, "unauthorized"), exit);
        let named =
            matches!(&ending.fault, Some(HarnessFault::Login(why)) if why.contains("api key"));
        assert!(named, "{name}: {ending:?}");
    }
}

#[test]
fn a_rate_limit_is_told_from_other_faults() {
    for ((name, kind), exit) in HarnessKind::ALL.into_iter().zip([1, 1, 1, 173]) {
        let stream = String::from_utf8(recording(kind, "unauthorized")).unwrap();
        let stream = stream.replace("401 Unauthorized", "429 Too Many").replace(":401", ":429");
        let (.., ending) = decode(kind, stream.as_bytes(), exit);
        assert!(matches!(ending.fault, Some(HarnessFault::RateLimit(_))), "{name}: {ending:?}");
    }
}

#[test]
fn a_harness_is_stopped_at_its_first_retry_of_a_401_and_of_no_other_status() {
    for (kind, first_retry) in [(HarnessKind::Claude, 1), (HarnessKind::Codex, 2)] {
        let stream = String::from_utf8(recording(kind, "unauthorized")).unwrap();
        let stopped = |status: &str| {
            let stream = stream.replace("401 Unauthorized", status);
            let stream = stream.replace(":401", &format!(":{}", &status[..3]));
            let mut decoder = Decoder::new(Some(kind));
            let line = stream.split_inclusive('\n').position(|line| {
                decoder.stdout(line.as_bytes());
                decoder.key_is_refused()
            });
            (line, decoder.finish(1).fault.unwrap())
        };
        let (line, fault) = stopped("401 Unauthorized");
        assert!(line == Some(first_retry) && matches!(fault, HarnessFault::Login(_)), "{fault:?}");
        assert!(matches!(stopped("429 Too Many"), (None, HarnessFault::RateLimit(_))));
        assert!(matches!(stopped("503 Service Unavailable"), (None, HarnessFault::Provider(_))));
    }
}

#[test]
fn words_that_come_in_pieces_are_one_activity() {
    let mut decoder = Decoder::new(Some(HarnessKind::Gemini));
    let piece = |text| format!(r#"{{"type":"message","role":"assistant","content":"{text}"}}"#);
    let stream = [piece("Do"), piece("ne."), r#"{"type":"result"}"#.into(), String::new()];
    let text = Activity::Text { text: "Done.".into() };
    assert_eq!(decoder.stdout(stream.join("\n").as_bytes()), [text]);
    assert_eq!([decoder.stderr(b"."), decoder.stderr(b".")], [[], []]);
    assert_eq!(decoder.rest(), [Activity::Stderr { text: "..".into() }]);
}

#[test]
fn exit_0_is_a_fault_after_an_error_or_in_mid_stream() {
    for (name, kind) in HarnessKind::ALL {
        assert!(decode(kind, &recording(kind, "unauthorized"), 0).2.fault.is_some(), "{name}");
        let whole = recording(kind, "ok");
        assert!(decode(kind, &whole[..whole.len() - 20], 0).2.fault.is_some(), "{name}");
    }
}

#[test]
fn a_fault_at_boot_shows_what_the_harness_said() {
    let mut decoder = Decoder::new(Some(HarnessKind::Codex));
    decoder.stderr(b"codex: not found\n");
    let fault = decoder.finish(127).fault;
    assert_eq!(fault, Some(HarnessFault::Other("it exited with 127: codex: not found".into())));
}

#[test]
fn an_endless_line_or_rubbish_is_skipped_in_bounded_memory() {
    let mut decoder = Decoder::new(Some(HarnessKind::Codex));
    for _ in 0..3 {
        decoder.stdout(&vec![b'{'; MAX_LINE_BYTES / 2]);
        assert!(decoder.line.len() <= MAX_LINE_BYTES);
    }
    decoder.stdout(b"\n\xff\n{\"type\":7}\n");
    decoder.stdout(&recording(HarnessKind::Codex, "ok"));
    assert_eq!(decoder.finish(0).fault, None);
}
