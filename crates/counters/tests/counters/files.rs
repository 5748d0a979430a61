use hiptracer_counters::Input;
use hiptracer_model::{Device, DispatchFilter};

use super::*;

#[test]
fn both_syntaxes_choose_the_same_however_they_are_typed() {
    let filter = DispatchFilter {
        range: Some(3..9),
        devices: vec![Device(0), Device(2)],
        kernels: words("a b<c>").collect(),
        jobs: Vec::new(),
    };
    let counters: Vec<String> = words("SQ:4 A B[1]").collect();
    let hsa: Vec<String> = words("f g").collect();
    let expected = Input { counters, hsa, filter, ..Input::default() };
    for text in [
        "  pmc :\npmc: SQ:4 A\nrange: 0\n range : 3 : 9\ngpu: 0,2\nkernel: a  b<c>\nhsa: f\nhsa: g\npmc:B[1] # C",
        "PMC:\tSQ:4,\tA;\u{a0}B[1],\r\n\r\nRange:\t\"3:9\"\r\nGPU: 0 2\r\nKernel: \"a\", 'b<c>'\r\nHSA: f, g\r\n",
    ] {
        assert_eq!(Input::from_text(text).unwrap(), expected);
    }
    for xml in [
        "# <metric name=C>\n<metric range=\"3:9\"\n # gpu_index=\"1\"\n gpu_index=0,2 kernel='a,b<c>'></metric>
            <metric name=SQ:4,A,B[1]></metric><trace name=HSA><parameters api=\"f, g\"></parameters></trace>",
        "<?xml version=\"1.0\"?><!-- <metric name=C> --><Metric NAME = SQ:4, A,\r\n\tB[1] Range=3:9/>
            <metric gpu_index=\"0 2\" kernel=\"a b&lt;c&gt;\" /><trace name=\"hsa\"><parameters list=f,g/></trace>",
    ] {
        assert_eq!(Input::from_xml(xml).unwrap(), expected);
    }
}

#[test]
fn a_range_has_three_forms() {
    let range = |text: &str| Input::from_text(&format!("range: {text}")).ok().and_then(|input| input.filter.range);
    assert_eq!(["3", "3:", "3:9", ":9", "1:2:3"].map(range), [Some(3..4), Some(3..u64::MAX), Some(3..9), None, None]);
}

#[test]
fn a_mistake_in_an_input_file_is_named_with_its_line() {
    refused(Input::from_text("\npmc SQ_WAVES"), "line 2: a colon must follow pmc");
    refused(Input::from_text("pmc = SQ:4"), "line 1: a colon must follow pmc");
    refused(Input::from_xml("\n\n<metric name=\"A></metric>"), "line 3: a \" is not closed");
    refused(Input::from_xml("<metric name=A\n</metric>"), "line 1: the tag <metric has no \">\"");
}

#[test]
fn a_target_gets_its_section_or_its_familys_with_their_bases() {
    let files: [(&str, &str); 2] = [
        ("sub/base.xml", "<gfx9><metric name=W block=SQ event=4 descr=\"# of\n waves\"></metric></gfx9>"),
        (
            "main.xml",
            "#include \"sub/base.xml\"\n<gfx90a base=\"gfx9\"><metric name=A expr=B*2></metric></gfx90a>
            <shared><metric name=A expr=0/><metric name=B expr=W + 1/></shared><gfx90a base=shared></gfx90a>
            <global><metric name=G expr=W*VALUInsts/><metric name=SQ_WAVES expr=7/></global>",
        ),
    ];
    let gfx90a: Definitions = definitions("gfx90a", &files).unwrap();
    let results: Vec<Value> = values(&request(&gfx90a, "A G SQ_WAVES").unwrap(), &CHIP, |_| 10.0);
    assert_eq!(results.into_iter().map(|value| value.number.unwrap()).collect::<Vec<f64>>(), [22.0, 10.0, 7.0]);
    assert_eq!(gfx90a.all().find(|known| known.name == "W").unwrap().description, "# of waves");
    let gfx906: Definitions = definitions("gfx906", &files).unwrap();
    assert!(request(&gfx906, "W").is_ok() && request(&gfx906, "A").is_err());
}

#[test]
fn a_bad_file_of_definitions_is_refused() {
    let bases: String = (0..5000).map(|at| format!("<s{at} base=s{}></s{at}>", at + 1)).collect();
    for (text, part) in [
        ("#include \"main.xml\"", "main.xml includes itself"),
        ("#include \"other.xml\"", "there is no other.xml"),
        ("<gfx90a base=a/><a base=gfx90a/>", "<gfx90a> is its own base (gfx90a -> a -> gfx90a)"),
        ("<gfx90a base=nowhere/>", "there is no such section"),
        (&format!("<gfx90a base=s0/>{bases}"), "over 32 bases"),
        ("\n<metric name=A block=SQ/>", "main.xml: line 2: A needs either"),
        ("<metric name=\"a,b\" expr=1/>", "cannot be named \"a,b\""),
    ] {
        refused(definitions("gfx90a", &[("main.xml", &format!("<metric name=Z expr=1/>{text}"))]), part);
    }
    refused(definitions("gfx90a", &[("main.xml", "pmc: SQ_WAVES")]), "defines nothing");
}
