use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rstest::rstest;

use super::*;

const STREAM: &str = "{\"type\":\"session\",\"cwd\":\"/結\"}\n{\"type\":\"agent_end\"}\n";

fn sample(sizes: &[usize]) -> Recording {
    let chunks = sizes.iter().map(|&bytes| Event::Chunk {
        stream: Stream::Stdout,
        bytes,
    });
    let events = (1..).zip(chunks.chain([Event::Exited { code: 3 }]));
    let stdout = (0..sizes.iter().sum()).map(|at: usize| at as u8).collect();
    Recording {
        header: Header::of(vec!["-p".into()]),
        entries: events.map(|(us, event)| TimedEvent { us, event }).collect(),
        bytes: PerStream([Vec::new(), stdout, Vec::new()]),
    }
}

fn load_bare(bytes: &[u8]) -> Result<Recording, LoadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Recording::load(file.path())
}

fn chunked_bytes(recording: &Recording) -> usize {
    let places = recording.timeline().filter_map(|(_, chunk)| chunk);
    places.map(|(_, place)| place.len()).sum()
}

#[test]
fn an_index_cut_anywhere_after_its_header_loses_no_bytes() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), sample(&[3, 1, 4]));
    whole.save(folder.path()).unwrap();
    assert_eq!(Recording::load(folder.path()).unwrap(), whole);
    let path = folder.path().join(INDEX_FILE);
    let index = fs::read(&path).unwrap();
    for end in lines(&index).next().unwrap().end..index.len() - 1 {
        fs::write(&path, &index[..end]).unwrap();
        let cut = Recording::load(folder.path()).unwrap();
        assert_eq!((&cut.bytes, chunked_bytes(&cut)), (&whole.bytes, 8));
        assert_eq!(cut.ending_seen(), Exit::Signal(9));
    }
}

#[test]
fn a_stream_shorter_than_its_index_says_is_read_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    sample(&[3, 1, 4]).save(folder.path()).unwrap();
    fs::write(folder.path().join("stdout.jsonl"), "ab").unwrap();
    assert_eq!(chunked_bytes(&Recording::load(folder.path()).unwrap()), 2);
}

#[rstest]
#[case::later_format("{\"version\":2}\n", "format 2")]
#[case::empty("", "line 1 is damaged")]
#[case::damaged(
    "{\"version\":1,\"program\":\"omp\",\"args\":[],\"masked\":\"nothing\"}\n\n{\"us\":\n",
    "line 3 is damaged: EOF while parsing a value at column 6"
)]
fn a_bad_index_is_refused_with_its_cause(#[case] index: &str, #[case] cause: &str) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(INDEX_FILE), index).unwrap();
    let error = Recording::load(folder.path()).unwrap_err().to_string();
    assert!(
        error.contains(cause) && error.contains(INDEX_FILE),
        "{error}"
    );
}

#[test]
fn a_recording_is_never_saved_over_other_files() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes"), "").unwrap();
    let error = sample(&[1]).save(folder.path()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::AlreadyExists);
}

fn as_powershell_saves(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{text}").replace('\n', "\r\n");
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[rstest]
#[case::bom(format!("\u{feff}{STREAM}").into(), true)]
#[case::powershell(as_powershell_saves(STREAM), true)]
#[case::git(STREAM.replace('\n', "\r\n").into(), false)]
fn a_folder_that_was_saved_again_reads_as_before(#[case] file: Vec<u8>, #[case] is_marked: bool) {
    let saved = |stdout: &[u8]| {
        let (folder, mut whole) = (tempfile::tempdir().unwrap(), sample(&[9, stdout.len() - 9]));
        whole.bytes[Stream::Stdout] = stdout.into();
        whole.save(folder.path()).unwrap();
        (folder, whole)
    };
    let (folder, odd) = saved(&file);
    assert_eq!(
        Recording::load(folder.path()).unwrap(),
        odd,
        "omp printed that"
    );

    let (folder, whole) = saved(STREAM.as_bytes());
    let index = folder.path().join(INDEX_FILE);
    fs::write(
        &index,
        as_powershell_saves(&fs::read_to_string(&index).unwrap()),
    )
    .unwrap();
    fs::write(folder.path().join("stdout.jsonl"), &file).unwrap();
    assert_eq!(Recording::load(folder.path()).unwrap(), whole);

    fs::remove_file(index).unwrap();
    let expected = if is_marked { STREAM.as_bytes() } else { &file };
    assert_eq!(
        Recording::load(folder.path()).unwrap().bytes[Stream::Stdout],
        expected
    );
}

#[rstest]
#[case::clean(STREAM.into())]
#[case::bom(format!("\u{feff}{STREAM}").into())]
#[case::crlf(STREAM.replace('\n', "\r\n").into())]
#[case::blank_lines(format!("\n \n{STREAM}\n\t\n").into())]
#[case::no_last_line_feed(STREAM.trim_end().into())]
#[case::fenced(format!("```json\n{STREAM}```\n\n").into())]
#[case::report(format!("I ran\n```\nomp -p\n```\nand got\n```\n{STREAM}```\nWhy?").into())]
#[case::powershell(as_powershell_saves(STREAM))]
fn a_pasted_stream_reads_like_a_clean_one(#[case] file: Vec<u8>) {
    let recording = load_bare(&file).unwrap();
    assert_eq!(recording.bytes[Stream::Stdout], STREAM.as_bytes());
    assert_eq!(recording.ending(), Some(Exit::Code(0)));
}

#[test]
fn a_bare_stream_keeps_its_faults() {
    let file = b"noise\r\n\n\x1b[0m{\"type\":\"session\"}\n{\"text\":\"\xe7\xb5";
    assert_eq!(load_bare(file).unwrap().bytes[Stream::Stdout], file);
}

#[rstest]
fn what_is_no_stream_is_refused(#[values("hello\n", "[{\"a\":1}]", "{\"a\":1}")] file: &str) {
    let error = load_bare(file.as_bytes()).unwrap_err().to_string();
    assert!(error.contains("not an omp stream"), "{error}");
}

#[rstest]
fn a_stream_from_a_log_is_refused_with_its_prefix(
    #[values(
        "2026-01-02T03:04:05.678Z ",
        "web-1  | ",
        "> ",
        "12:",
        "\x1b[36m[omp]\x1b[0m ",
        "span{id=1}: "
    )]
    prefix: &str,
    #[values("", STREAM.lines().next().unwrap())] first_line: &str,
) {
    let logged = STREAM.lines().map(|line| format!("{prefix}{line}\r\n"));
    let file = format!("{first_line}\r\n{}", logged.collect::<String>());
    let error = load_bare(file.as_bytes()).unwrap_err().to_string();
    assert!(
        error.contains(&format!("such as {prefix:?}, as if copied from a log")),
        "{error}"
    );
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    let error = Recording::load(file.path()).unwrap_err().to_string();
    assert!(error.contains("over the limit of 1024 MiB"), "{error}");
    assert!(Recording::load(Path::new("no/such/file")).is_err());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_cut_removes_those_bytes_and_moves_no_other(
        sizes in prop::collection::vec(1..9_usize, 1..12),
        edges in prop::collection::btree_set(0..100_usize, 0..12),
    ) {
        let whole = sample(&sizes);
        let total = whole.bytes[Stream::Stdout].len();
        let edges: Vec<usize> = edges.into_iter().filter(|&edge| edge <= total).collect();
        let cuts: Vec<_> = edges.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect();
        let timed = |recording: &Recording| -> Vec<(u8, u64)> {
            let chunks = recording.timeline().filter_map(|(entry, chunk)| Some((entry.us, chunk?.1)));
            let stdout = &recording.bytes[Stream::Stdout];
            chunks.flat_map(|(us, place)| place.map(move |at| (stdout[at], us))).collect()
        };
        let mut expected = timed(&whole);
        expected.retain(|(byte, _)| !cuts.iter().any(|cut| cut.contains(&usize::from(*byte))));
        prop_assert_eq!(timed(&whole.without(Stream::Stdout, &cuts)), expected);
    }
}
