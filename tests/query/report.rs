//! The page, in headless Chromium.

use crate::desk::Desk;
use crate::findings::faulty;
use crate::script::Program;
use crate::source::GUILTY_LINE;
use serde_json::{Value, json};

/// Loads the page and gives the value of a JavaScript function's body.
fn evaluate(desk: &Desk, body: &str) -> Option<Value> {
    const HELPERS: &str = "
        const all = (query) => [...document.querySelectorAll(query)];
        const texts = (query) => all(query).map((element) => element.textContent);
        const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));";
    let chromium = crate::peer::tool("chromium")?;
    let probe = format!(
        "const seen = (() => {{ {HELPERS} {body} }})(); document.body.textContent = encodeURIComponent(JSON.stringify(seen));"
    );
    desk.write(
        "page.html",
        format!("{}<script>{probe}</script>", desk.run("report a.gfxr", 0).out),
    );
    let mut browser = desk.command(chromium);
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--user-data-dir=profile",
        "--dump-dom",
    ]);
    let dump =
        String::from_utf8(browser.arg(desk.path("page.html")).output().unwrap().stdout).unwrap();
    let encoded =
        dump.split_once("<body>").and_then(|it| it.1.split_once("</body>")).expect(&dump).0;
    let text = percent_encoding::percent_decode_str(encoded).decode_utf8().unwrap();
    Some(serde_json::from_str(&text).expect("the page's script or the probe failed"))
}

#[test]
fn a_finding_shows_its_source_and_the_write_the_discard_and_the_read() {
    let probe = "return {
        quoted: texts('.guilty .here')[0].trim(),
        marks: texts('#findings td.named .mark'),
        hatched: all('#findings td.named.discarded').length,
        bars: all('.bar').length,
        faultyBars: all('.bar.error').length,
    };";
    let Some(seen) = evaluate(&Desk::with(&faulty()), probe) else { return };
    let quoted = format!("2      {GUILTY_LINE}");
    assert_eq!(
        seen,
        json!({"quoted": quoted, "marks": ["W", "D", "R"], "hatched": 2, "bars": 7, "faultyBars": 2})
    );
}

#[test]
fn the_keyboard_searches_moves_and_switches_the_theme() {
    let probe = "
        const background = () => getComputedStyle(document.body).backgroundColor;
        const before = background();
        press('t');
        const switched = background() !== before;
        press('j'); press('j');
        const second = document.activeElement.querySelector('.badge').textContent;
        all('.timeline')[0].focus();
        press('End'); press('ArrowRight');
        const reading = texts('.reading')[0].split(' ')[0];
        press('/');
        document.activeElement.value = 'READBACK destroy';
        document.activeElement.dispatchEvent(new Event('input'));
        return {switched, second, reading, found: texts('details:not([hidden]) .badge')};";
    let Some(seen) = evaluate(&Desk::with(&faulty()), probe) else { return };
    let second = "error · use-after-destroy";
    assert_eq!(
        seen,
        json!({"switched": true, "second": second, "reading": "vkCmdCopyImageToBuffer", "found": [second]})
    );
}

#[test]
fn hostile_names_stay_text() {
    let name = "</script><!--<img src=x onerror=\"document.title='hit'\">@DATA@&amp;";
    let desk = Desk::with(&Program { image_name: name.into(), ..faulty() });
    let probe = "return [all('img').length, document.title, texts('#images summary')[0]];";
    let Some(seen) = evaluate(&desk, probe) else { return };
    assert_eq!([&seen[0], &seen[1]], [&json!(0), &json!("a.gfxr · vkwitness")]);
    assert!(seen[2].as_str().unwrap().contains(name));
}

#[test]
fn the_page_stays_small_and_needs_no_network() {
    let page = Desk::with(&Program { frames: 3000, ..faulty() }).run("report a.gfxr", 0).out;
    assert!(page.len() < 150_000, "{} bytes", page.len());
    assert!(page.contains("default-src 'none'") && !page.contains("://"));
}
