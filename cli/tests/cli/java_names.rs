//! A Java method has one name in every run, and `--signatures` tells overloads apart.

use stackbeat_format::Clock;
use support::{Folder, assert_holds};

use crate::java_stacks::JavaRecording;

/// A trace with one sample in each frame.
fn sampled<'a>(frames: impl IntoIterator<Item = &'a str>) -> Folder {
    let mut java = JavaRecording::new(Clock::Cpu);
    frames.into_iter().for_each(|frame| _ = java.sample(frame));
    java.recording.saved()
}

/// Each stored name, in a stack of its own, is shown as the name beside it.
#[track_caller]
fn assert_shown(options: &str, mapping: &str, names: &[(&str, &str)]) {
    let stacks = (10..).zip(names).map(|(row, (stored, _))| format!("Row.r{row} > {stored}"));
    let folder = sampled(Vec::from_iter(stacks).iter().map(String::as_str));
    folder.write("map", mapping);
    let expected = (10..).zip(names).map(|(row, (_, shown))| format!("Row.r{row};{shown} 1000"));
    assert_eq!(folder.folded(&format!("t.sbt {options}")), Vec::from_iter(expected));
}

#[test]
fn the_jvms_classes_lose_their_addresses_and_numbers() {
    let lambdas = [
        "a.Shop$$Lambda$12.run",
        "a.Shop$$Lambda$1/123456.run",
        "a.Shop$$Lambda$1.918.run",
        "a.Shop$$Lambda$12/0x0000000800c01234.run",
        "a.Shop$$Lambda$12.0x0000000800c01234.run",
        "a.Shop$$Lambda$12+0x00007f24ec001250.run",
        "a.Shop$$Lambda/0x800000001.run",
        "a.Shop$$Lambda+0x0000000045040418.run",
    ];
    assert_shown("", "", &lambdas.map(|stored| (stored, "a.Shop$$Lambda.run")));
    let others = [
        ("java.lang.invoke.LambdaForm$MH+0x00007f24ec001800.f", "java.lang.invoke.LambdaForm$MH.f"),
        ("java.lang.invoke.LambdaForm$DMH.1831932724.f", "java.lang.invoke.LambdaForm$DMH.f"),
        ("java.lang.invoke.LambdaForm$BMH012/77.f", "java.lang.invoke.LambdaForm$BMH.f"),
        ("a.Shop$$InjectedInvoker/0x00007f24ec001800.f", "a.Shop$$InjectedInvoker.f"),
        ("InjectedInvoker.1831932724.f", "InjectedInvoker.f"),
        ("a.Hidden2+0x00007f24ec001800.f", "a.Hidden2.f"),
        ("jdk.proxy2.$Proxy17.f", "jdk.proxy.$Proxy.f"),
        ("com.sun.proxy.$Proxy0.f", "com.sun.proxy.$Proxy.f"),
        ("com.sun.proxy.jdk.proxy1.$Proxy3.f", "com.sun.proxy.jdk.proxy.$Proxy.f"),
        ("$Proxy4.f", "$Proxy.f"),
        ("jdk.MHProxy3.Runnable/0x00007f24ec001800.f", "jdk.MHProxy.Runnable.f"),
        ("sun.reflect.GeneratedMethodAccessor41.f", "sun.reflect.GeneratedMethodAccessor.f"),
        (
            "jdk.internal.reflect.GeneratedConstructorAccessor2.f",
            "jdk.internal.reflect.GeneratedConstructorAccessor.f",
        ),
    ];
    assert_shown("", "", &others);
}

#[test]
fn the_classes_of_well_known_generators_lose_their_random_parts() {
    let names = [
        ("A$$EnhancerByCGLIB$$9f3c1a2b_2.CGLIB$add$3", "A$$EnhancerByCGLIB.CGLIB$add"),
        (
            "A$$EnhancerBySpringCGLIB$$1a$$FastClassBySpringCGLIB$$ff02.invoke",
            "A$$EnhancerBySpringCGLIB$$FastClassBySpringCGLIB.invoke",
        ),
        ("A$$SpringCGLIB$$0.f", "A$$SpringCGLIB.f"),
        ("A$$SpringCGLIB$$FastClass$$1.f", "A$$SpringCGLIB$$FastClass.f"),
        ("A$$EnhancerByGuice$$4411207.f", "A$$EnhancerByGuice.f"),
        ("A_$$_jvst3e1_4.f", "A_$$_jvst.f"),
        ("A$ByteBuddy$x9QpL0aZ.add$accessor$Zk31mmQa", "A$ByteBuddy.add$accessor"),
        ("A$MockitoMock$1283719233$auxiliary$b7TTq0Lm.call", "A$MockitoMock$auxiliary.call"),
        ("A$HibernateProxy$Ab3dEf9h.f", "A$HibernateProxy.f"),
    ];
    assert_shown("", "", &names);
}

#[test]
fn names_that_a_compiler_or_a_programmer_gave_stay() {
    let names = [
        "Foo$1.run",
        "Foo$2$1.run",
        "Foo.lambda$main$0",
        "Foo.access$000",
        "Foo$$ExternalSyntheticLambda3.run",
        "Foo$$Lambda0.run",
        "-$$Lambda$Foo$kX3a9TqLm2.run",
        "FooKt$main$1$invokeSuspend$$inlined$map$2.emit",
        "Foo$Proxy1.f",
        "a.Proxy2.f",
        "a.proxy1.Foo.f",
        "a.GeneratedMethodAccessor1.f",
        "Foo$ByteBuddy$1.f",
        "X.0x1.f",
        "X.123.f",
        "a.Sha256.round2",
    ];
    assert_shown("", "", &names.map(|name| (name, name)));
}

#[test]
fn a_source_file_loses_what_its_class_lost() {
    for (frame, file) in [
        ("a.Hidden.0x00007f24ec001800.f@a/Hidden/Hidden.java", "a/Hidden.java"),
        (
            "java.lang.invoke.LambdaForm$MH012.77.f@java/lang/invoke/LambdaForm$MH012/LambdaForm$MH012",
            "java/lang/invoke/LambdaForm$MH",
        ),
        ("a.$Proxy7.f@a/$Proxy7.java", "a/$Proxy.java"),
        ("a.Step2.f@a/Step2.java", "a/Step2.java"),
    ] {
        let top = sampled([frame]).run("stackbeat report t.sbt --function '*.f'").stdout;
        assert_holds(&top, &format!(".f at {file}\n"));
    }
}

#[test]
fn diff_finds_nothing_between_runs_whose_lambdas_lie_elsewhere() {
    let run = |lambda| sampled([lambda; 500]);
    let folder = run("Shop$$Lambda$1+0x00007f24ec000a08.run");
    folder.write("after.sbt", run("Shop$$Lambda$9+0x00007f0000001250.run").read("t.sbt"));
    let table = folder.run("stackbeat diff t.sbt after.sbt").stdout;
    assert_holds(&table, "No function changed beyond noise");
}

#[test]
fn overloads_share_a_row_unless_signatures_are_asked_for() {
    let folder = sampled(["a.Shop.price(Ljava/lang/String;[I)V", "a.Shop.price()J"]);
    assert_eq!(folder.folded("t.sbt"), ["a.Shop.price 2000"]);
    let both = ["a.Shop.price() 1000", "a.Shop.price(String, int[]) 1000"];
    assert_eq!(folder.folded("t.sbt --signatures"), both);
    assert_eq!(folder.folded("t.sbt --signatures --function a.Shop.price"), both);
    assert_eq!(folder.folded("t.sbt --signatures --function 'a.Shop.price()'"), both[..1]);
    let table = folder.run("stackbeat diff t.sbt t.sbt --signatures").stdout;
    assert_holds(&table, "a.Shop.price(String, int[])");
}

#[test]
fn types_with_one_simple_name_never_read_the_same() {
    let names = [
        ("a.B.f(ZBCSIJF[[D)V", "a.B.f(boolean, byte, char, short, int, long, float, double[][])"),
        ("a.B.f(Ljava/util/Date;)V", "a.B.f(java.util.Date)"),
        ("a.B.f(Ljava/sql/Date;)V", "a.B.f(java.sql.Date)"),
        ("a.B.f(La/Date;)V", "a.B.f(Date)"),
        ("a.B.f(LDate;)V", "a.B.f(.Date)"),
        ("a.B.f(Ljava/util/List;)V", "a.B.f(List)"),
        ("a.B.f(Ljava/awt/List;)V", "a.B.f(java.awt.List)"),
        ("a.B.f([La/List;)V", "a.B.f(a.List[])"),
        ("B.f(LString;LB$Item;)V", "B.f(.String, B$Item)"),
        ("a.B.f(Ljdk/proxy1/$Proxy3;)V", "a.B.f(jdk.proxy.$Proxy)"),
    ];
    assert_shown("--signatures", "", &names);
}

#[test]
fn a_missing_or_damaged_descriptor_leaves_the_plain_name() {
    let endless = format!("a.B.f({})V", "I".repeat(256));
    let frames =
        ["a.B.f", "a.B.f(", "a.B.f(ILjava/la", "a.B.f([)V", "a.B.f(é)V", "a.B.f(L;)V", &endless];
    assert_shown("--signatures", "", &frames.map(|frame| (frame, "a.B.f")));
}

#[test]
fn a_table_shows_a_long_java_name_whole() {
    let class = "com.example.shop.checkout.internal.DiscountedPriceCalculator";
    let folder = sampled([&*format!("{class}.<init>(Ljava/lang/String;I)V")]);
    let top = folder.run("stackbeat report t.sbt --signatures").stdout;
    assert_holds(&top, &format!("{class}.<init>(String, int)"));
}

const MAPPING: &str = r#"shop.Cart -> a.a:
    void add(shop.Item) -> a
    void add(java.lang.String,int) -> a
    void drop(shop.Item,int) -> b
      # {"id":"com.android.tools.r8.residualsignature","signature":"(La/b;)V"}
    void drop(shop.Item) -> b
      # {"id":"com.android.tools.r8.residualsignature","signature":"()V"}
    long total(tax.Rate[]) -> c
    void open(int) -> d
    void close(long) -> d
shop.Item -> a.b:
tax.Rate -> a.c:
"#;

#[test]
fn a_mapping_restores_the_types_of_parameters_and_chooses_among_overloads() {
    let names = [
        ("a.a.a(La/b;)V", "shop.Cart.add(Item)"),
        ("a.a.a(Ljava/lang/String;I)V", "shop.Cart.add(String, int)"),
        ("a.a.a(J)V", "shop.Cart.add"),
        ("a.a.a", "shop.Cart.add"),
        ("a.a.b(La/b;)V", "shop.Cart.drop(Item, int)"),
        ("a.a.b()V", "shop.Cart.drop(Item)"),
        ("a.a.c", "shop.Cart.total(tax.Rate[])"),
        ("a.a.d(I)V", "shop.Cart.close|open"),
        ("a.a.kept([La/c;)V", "shop.Cart.kept(tax.Rate[])"),
        ("other.Api.call(La/b;)V", "other.Api.call(shop.Item)"),
        ("a.a$$Lambda$3+0x00007f24ec001250.run(La/b;)V", "shop.Cart$$Lambda.run(Item)"),
    ];
    assert_shown("--signatures --mapping map", MAPPING, &names);
}

#[test]
fn a_mapping_is_searched_for_the_name_that_the_trace_stores() {
    let mapping = "shop.One -> a$$Lambda$1:\nshop.Two -> a$$Lambda$2:\n";
    let names = [("a$$Lambda$1.run", "shop.One.run"), ("a$$Lambda$2.run", "shop.Two.run")];
    assert_shown("--mapping map", mapping, &names);
}
