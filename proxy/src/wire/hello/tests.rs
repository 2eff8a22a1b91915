use super::*;

/// Each of these hellos is one record that names `allowed.test`. The flag says whether it has an
/// ECH extension.
const RECORDED: [(&[u8], bool); 5] = [
    (include_bytes!("recorded/openssl.bin"), false),
    (include_bytes!("recorded/rustls-pq.bin"), false),
    (include_bytes!("recorded/node.bin"), false),
    (include_bytes!("recorded/java.bin"), false),
    (include_bytes!("recorded/chromium.bin"), true),
];

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

fn records<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    pieces.into_iter().flat_map(|piece| [&[22, 3, 1][..], &with_length(piece)].concat()).collect()
}

fn extension(kind: u16, content: &[u8]) -> Vec<u8> {
    [&kind.to_be_bytes()[..], &with_length(content)].concat()
}

fn names(names: &[&str]) -> Vec<u8> {
    let list: Vec<u8> =
        names.iter().flat_map(|name| [&[0][..], &with_length(name.as_bytes())].concat()).collect();
    extension(0, &with_length(&list))
}

/// Makes a hello that has these extensions, followed by `rubbish`.
fn made(extensions: &[Vec<u8>], rubbish: &[u8]) -> Vec<u8> {
    let body = [
        &[3, 3][..],
        &[7; 32],
        &[0, 0, 2, 0x13, 1, 1, 0],
        &with_length(&extensions.concat()),
        rubbish,
    ]
    .concat();
    records([&[1, 0][..], &with_length(&body)].concat().chunks(MAX_RECORD_BYTES))
}

fn read(wire: &[u8]) -> Result<Option<Hello>, HelloError> {
    HelloReader::default().read(wire)
}

fn allowed(has_ech: bool) -> Result<Option<Hello>, HelloError> {
    Ok(Some(Hello { name: "allowed.test".parse().unwrap(), has_ech }))
}

#[test]
fn real_hellos_are_read_the_same_at_every_split_into_records_and_segments() {
    for (wire, has_ech) in RECORDED {
        let message = &wire[RECORD_HEADER_BYTES..];
        for at in 1..message.len() {
            assert_eq!(read(&records([&message[..at], &message[at..]])), allowed(has_ech));
            let mut reader = HelloReader::default();
            assert_eq!((reader.read(&wire[..at]), reader.read(wire)), (Ok(None), allowed(has_ech)));
        }
        for size in [1, 2, 3, 5, 100, message.len()] {
            let (wire, mut reader) = (records(message.chunks(size)), HelloReader::default());
            (0..wire.len()).for_each(|sent| assert_eq!(reader.read(&wire[..sent]), Ok(None)));
            assert_eq!(reader.read(&wire), allowed(has_ech));
        }
    }
}

#[test]
fn a_hello_must_name_exactly_one_host() {
    assert_eq!(read(&made(&[names(&["ALLOWED.test."])], b"")), allowed(false));
    assert_eq!(read(&made(&[], b"")), Err(HelloError::NoName));
    assert_eq!(
        read(&made(&[names(&["allowed.test", "other.test"])], b"")),
        Err(HelloError::SeveralNames)
    );
    assert_eq!(
        read(&made(&[names(&["allowed.test"]), names(&["other.test"])], b"")),
        Err(HelloError::SeveralNames)
    );
    for (name, fault) in [
        ("192.0.2.1", NameError::Address),
        ("allowed.test\0.other.test", NameError::Character),
        ("", NameError::Empty),
    ] {
        assert_eq!(
            read(&made(&[names(&[name])], b"")),
            Err(HelloError::BadName(name.into(), fault))
        );
    }
}

#[test]
fn bytes_that_a_server_might_read_as_more_are_refused() {
    let (name, other) = (names(&["allowed.test"]), names(&["other.test"]));
    let whole = made(std::slice::from_ref(&name), b"");
    let message = &whole[RECORD_HEADER_BYTES..];
    for wire in [
        made(std::slice::from_ref(&name), &with_length(&other)),
        made(&[extension(0, &[&name[4..], &other[6..]].concat())], b""),
        made(&[name.clone(), vec![0, 21, 0]], b""),
        made(&[name, extension(21, b""), extension(21, b"")], b""),
        records([&[message, message].concat()[..]]),
        records([&message[..9], b"", &message[9..]]),
        [&records([&message[..9]])[..], &[20, 3, 3, 0, 1, 1]].concat(),
    ] {
        assert!(matches!(read(&wire), Err(HelloError::Malformed(_))), "{wire:?}");
    }
}

#[test]
fn a_large_hello_is_read_and_one_past_the_limit_is_refused_from_its_first_bytes() {
    assert_eq!(
        read(&made(&[extension(21, &vec![0; 60_000]), names(&["allowed.test"])], b"")),
        allowed(false)
    );
    assert_eq!(read(&records([&[1, 1, 0, 1][..]])), Err(HelloError::TooLarge));
    let message = [&[1, 0, 0xff, 0][..], &[0; 20_000]].concat();
    assert_eq!(read(&records(message.chunks(1))), Err(HelloError::TooLarge));
}
