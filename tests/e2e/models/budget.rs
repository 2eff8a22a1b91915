//! These tests try to spend more than a limit allows.

use ringwall_lab::{Cell, wait_until};
use ringwall_protocol::audit::Spend;

use super::{call, policy, post, python, spends, start, told};

/// A call that uses `ALL` of its 1,000 tokens of output costs this many millionths of a dollar.
const FULL_CALL: u64 = 100 * 3 + 1000 * 15;

fn spent(cell: &Cell) -> u64 {
    spends(&cell.audit()).iter().filter_map(|spend| spend.microdollars).sum()
}

fn last_spend(cell: &Cell, count: usize) -> Spend {
    wait_until("the call to be charged", || spends(&cell.audit()).len() == count);
    spends(&cell.audit()).pop().unwrap()
}

#[test]
fn many_calls_at_once_pass_a_limit_by_less_than_one_call() {
    for (limit, key, calls) in [
        ("budget = 0.1", "`budget`", 100_000_u64.div_ceil(FULL_CALL)),
        ("tokens = 5000", "`tokens`", 5),
    ] {
        let (cell, provider) = start(limit);
        let all: Vec<_> = (0..30).map(|_| call(&cell, &["SLOW", "ALL"]).start()).collect();
        let refused: Vec<_> =
            all.into_iter().map(|one| one.finish()).filter(|ran| ran.code != 0).collect();
        assert_eq!(
            (told(&provider, "tokens").len() as u64, spent(&cell)),
            (calls, calls * FULL_CALL)
        );
        assert!(
            refused.len() as u64 == 30 - calls
                && refused.iter().all(|ran| ran.stdout.contains(key))
        );
    }
}

#[test]
fn what_is_spent_and_what_is_under_way_outlast_a_killed_proxy() {
    let (mut cell, _provider) = start("budget = 0.04");
    call(&cell, &["ALL"]).ok();
    cell.start_proxy();
    let mut unfinished = call(&cell, &["HANG"]).start();
    unfinished.wait_for("content_block_stop");
    cell.start_proxy();

    let unsettled = last_spend(&cell, 2);
    assert!(unsettled.estimated && unsettled.microdollars > Some(FULL_CALL), "{unsettled:?}");
    call(&cell, &["Hello"]).run().fails().says("its budget of $0.04");
    cell.set_policy(&policy("budget = 1"));
    call(&cell, &["Hello"]).ok();

    // A new sandbox has a budget of its own.
    cell.write_policy(&policy("budget = 0.04"));
    // The new wall cannot listen until both of these have let go of the ports.
    (cell.proxy, cell.wall) = (None, None);
    cell.start_wall();
    cell.start_proxy();
    call(&cell, &["Hello"]).ok();
}

#[test]
fn a_reply_that_is_cut_off_or_has_no_usage_is_not_free_and_an_error_is() {
    let (cell, _provider) = start("budget = 10");
    let mut cut = call(&cell, &["HANG"]).start();
    cut.wait_for("content_block_stop");
    drop(cut);
    let spend = last_spend(&cell, 1);
    assert!(
        spend.estimated
            && spend.input_tokens == 100
            && spend.output_tokens > "The task is done.".len() as u64,
        "{spend:?}"
    );

    let script = "import openai\ngpt = openai.OpenAI(api_key='ringwall-placeholder-KEY')\n\
        list(gpt.chat.completions.create(model='gpt-5.5', messages=[], stream=True))\n\
        with gpt.responses.connect() as socket:\n  \
        socket.send({'type': 'response.create', 'model': 'gpt-5.5', 'input': 'HANG'})\n  \
        socket.recv(), socket.recv()";
    python(&cell, script).ok();
    last_spend(&cell, 3);
    for spend in &spends(&cell.audit())[1..] {
        assert!(
            spend.estimated && spend.input_tokens >= 100 && spend.output_tokens >= 33,
            "{spend:?}"
        );
    }

    let body = r#"{"model": "claude-sonnet-4-5", "max_tokens": 9}"#;
    cell.curl("https://api.anthropic.com/v1/messages")
        .args(["--data", body])
        .run()
        .fails()
        .says("401");
    assert_eq!(spends(&cell.audit()).len(), 3);
    let unpriced = || post(&cell).args(["--data", r#"{"model": "ARRIVE"}"#]).run();
    unpriced().fails().says(r#"prices.\"ARRIVE\""#);
    cell.set_policy(&policy("budget = 10\nprices.ARRIVE = { input = 1, output = 1 }"));
    unpriced().code(0);
}
