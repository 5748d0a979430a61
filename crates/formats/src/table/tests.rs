use hiptracer_model::timeline::Event;

use super::*;

type Rows = Vec<(String, u64)>;

fn read(bytes: &[u8]) -> Result<(Rows, Vec<String>)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let input = Input::open(file.path())?;
    let mut table = Table::open(&input, &["Kernel_Name", "EndNs"])?;
    let [name, end]: [Column; 2] = ["Kernel_Name", "EndNs"].map(|name| table.header.column(name));
    let mut rows: Rows = Vec::new();
    let mut problems: Vec<String> = Vec::new();
    while let Some(row) = table.next_row()? {
        rows.push((row.text(name).unwrap_or("").into(), row.required(end)?));
    }
    table.finish(&mut |event: &Event| {
        problems.push(format!("{event:?}"));
        Ok(())
    })?;
    Ok((rows, problems))
}

#[test]
fn ways_of_saving_make_no_difference() {
    let expected: Rows = vec![("f(a, b)".into(), 1234567890123), ("g".into(), 1234567890999)];
    for file in [
        "Kernel_Name,EndNs\n\"f(a, b)\",1234567890123\ng,1234567890999",
        "\u{feff}\"My run\nsep=;\r\n\r\n KERNEL NAME ;endns;;\r\n;;\r\nf(a, b);\"1.234.567.890.123\";;\r\ng;1234567890999,00\r\n",
        "EndNs\tKernel_Name\n1,234,567,890,123\tf(a, b)\nEndNs\tKernel_Name\n1.234567890999E+12\t\"g\" \n",
    ] {
        assert_eq!(read(file.as_bytes()).unwrap(), (expected.clone(), Vec::new()), "{file}");
    }
}

#[test]
fn what_is_written_is_read_back_and_is_no_formula() {
    for name in ["=1+1", "'=1", "'a", "-x", "@\"a\",\"b\"\n\n c", " padded ", "\"", "a\\"] {
        let mut file: Vec<u8> = b"Kernel_Name,EndNs\n".into();
        write_text(&mut file, name).unwrap();
        assert!(!b"=+-@".contains(&file[19]));
        file.extend(b",1\n");
        assert_eq!(read(&file).unwrap().0, [(name.into(), 1)]);
    }
}

#[test]
fn unescaped_quotes_and_other_output_are_survived() {
    let (rows, problems) = read(b"Kernel_Name,EndNs\n\"f<\"x\">\xff\",1\nPASSED\n").unwrap();
    assert_eq!(rows, [("f<\"x\">\\xff".into(), 1)]);
    assert!(problems[0].contains("not rows, from line 3"), "{problems:?}");
}

#[test]
fn a_cut_row_is_left_out_and_reported() {
    let whole: &str = "Kernel_Name,EndNs\nf,1234567890123\n";
    let last: &str = "\"g\nh\",1234567890999";
    for length in 1..last.len() {
        let (rows, problems) = read(format!("{whole}{}", &last[..length]).as_bytes()).unwrap();
        assert!(rows.len() == 1 && problems[0].contains("cut short"), "{length}: {rows:?} {problems:?}");
    }
}

#[test]
fn a_rounded_time_is_refused_with_its_place() {
    let error: String = read(b"Kernel_Name,EndNs\n\nf,1.23E+15\n").unwrap_err().to_string();
    assert!(error.contains("line 3 has \"1.23E+15\" for EndNs: a spreadsheet has rounded it; use the"), "{error}");
}

#[test]
fn a_decimal_mark_follows_the_delimiter_or_is_refused() {
    let cases = [("1,5", b';', 1.5), ("1,234", b',', 1234.0), ("1,234", b';', 1.234), ("-1.234,5e1", b';', -12345.0)];
    for (cell, delimiter, number) in cases {
        assert_eq!(numbers::real(cell, delimiter), Ok(number));
    }
    assert!(numbers::real("1.234", b';').is_err() && numbers::real("inf", b',').is_err());
    assert!(numbers::integer("1.000", b';').is_err() && numbers::integer("1.5", b',').is_err());
    assert_eq!(numbers::integer("1.024", b';'), Ok(1024));
}
