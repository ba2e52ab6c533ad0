/* Files that are not delimited tables with one header. */
#include "table_fixture.h"

static void json_lines_are_rows_of_their_keys(void **state)
{
    (void)state;
    expect_samples("{\"ts\":1741867200,\"air\":{\"t\":1.5},\"on\":true,\"xy\":[3,4]}\n\n"
                   "{\"late\":\"7\",\"ts\":1741870800,\"air\":{\"t\":NaN},\"on\":null}\n{\"ts\":17",
                   &no_options,
                   NOON " air.t=1.5 on=1 xy.0=3 xy.1=4 " ONE " air.t=gap on=gap late=7");
    expect_samples("{\"time\":\"" NOON "\",\"list\":[{\"tag\":\"a\",\"value\":1},"
                   "{\"tag\":\"b\",\"value\":2,\"quality\":\"bad\"}]}\n",
                   &no_options, NOON " a=1 b=gap");
    expect_samples("[\n{\"time\":\"" NOON "\",\"a\":1},\n{\"time\":\"" ONE "\",\"a\":2}\n]\n",
                   &no_options, NOON " a=1 " ONE " a=2");
    expect_refusal("{\"time\":\"" NOON "\",\"a\":1}\n{\"a\":}\n", &no_options, "line 2");
    expect_refusal("[\n {\n  \"a\": 1\n }\n]\n", &no_options, "jq -c");
}

static void line_protocol_has_the_names_of_the_socket(void **state)
{
    (void)state;
    expect_samples("# DML\nm,z=1,a=2 x=1.5,n=3i,note=\"two\\\\lines\" 1741867200000000000\n"
                   "m,z=1,a=2 x=2 1741870800000000000\nm,z=1,a=2 x=3 1741874400",
                   &no_options, NOON " m.a=2.z=1.x=1.5 m.a=2.z=1.n=3 " ONE " m.a=2.z=1.x=2");
    expect_samples("m x=1 1741867200\n", &no_options, NOON " m.x=1");
    expect_samples("m x=1 1741867200\nm x=2,note=\"two\nlines\" 1741870800\nm y=3 1741870800\n",
                   &no_options, NOON " m.x=1 " ONE " m.x=2 m.y=3");
    expect_refusal("m x=1 1741867200\n\nm x=2\n", &no_options, "line 3: it has no timestamp");
    expect_refusal("m,site=a x=1\nm,site=b x=2\n", &no_options, "line 1: it has no timestamp");
    expect_refusal("m x=1 1741867200\nm x=1 1741867200000\n", &no_options, "line 2");
}

static void annotated_csv_has_the_names_of_line_protocol(void **state)
{
    (void)state;
    expect_samples("#group,false,false,false,false,true,true,true,true\n"
                   ",result,table,_time,_value,_field,_measurement,z,a\n"
                   ",,0," NOON ",1.5,x,m,1,2\n\n"
                   "#group,false,false,false,true,true,false\n"
                   ",result,table,_time,_measurement,bay,y\n"
                   ",,1," ONE ",n,7,3\n",
                   &no_options, NOON " m.a=2.z=1.x=1.5 " ONE " n.bay=7.y=3");
    expect_samples("Export\n;result;table;_time;_value;_field\n;_result;0;" NOON ";1,5;x\n",
                   &no_options, NOON " x=1.5");
}

#define LVM "LabVIEW Measurement\t\nDate\t2020/01/01\nTime\t00:00:00\n***End_of_Header***\n"

static void labview_rows_are_timed_from_their_segment(void **state)
{
    (void)state;
    expect_samples(LVM "Date\t2025/03/13\t2025/03/13\nTime\t12:00:00\t13:00:00\n"
                       "Delta_X\t3600,0\t1,0\nX_Value\ta\tb\tComment\n\t1,250\t2\tstart\n\t3\n",
                   &no_options, NOON " a=1.25 " ONE " b=2 a=3");
    expect_samples(LVM "Date\t2025/03/13\nTime\t12:00:00\nX0\t0\nX_Value\ta\tComment\n0\t1\n"
                       "Date\t2025/03/13\nTime\t13:00:00\nX0\t3600\nX_Value\ta\tComment\n3600\t2\n",
                   &no_options, NOON " a=1 " ONE " a=2");
    expect_samples("LabVIEW Measurement,\nDate,2025/03/13\nTime,12:00:00\n"
                   "X_Value,a,X_Value,b,Comment\n0,1,3600,2\n",
                   &no_options, NOON " a=1 " ONE " b=2");
    expect_refusal(LVM "X_Dimension\tFrequency\nX_Value\ta\n0\t1\n", &no_options, "is not Time");
    expect_refusal(LVM "X_Value\ta\ta\n0\t1\t2\n", &no_options, "two columns are named");
}

static void a_serial_monitor_gives_plain_or_labelled_values(void **state)
{
    (void)state;
    expect_samples("12:00:00.100 -> 33\n12:00:01.100 -> 512,233\n12:00:02.100 -> ready\n"
                   "12:00:03.100 -> 87,ovf\n",
                   &hourly, "1970-01-01T00:00:00Z c3=512 c4=233 1970-01-01T01:00:00Z c3=87 c4=gap");
    expect_samples("12:00:00.000 -> Air temp: 21.5 C  rh = 40%\n13:00:00.000 > xy:1,2\n",
                   OPTIONS(.start = time_days_from_date(2025, 3, 13) * DAY, .has_start = true),
                   NOON " Air temp=21.5 rh=40 " ONE " xy=1 xy.2=2");
    expect_samples("a:1\nb:2\na:3\n", &hourly,
                   "1970-01-01T00:00:00Z a=1 b=2 1970-01-01T01:00:00Z a=3");
    expect_samples("[2025-03-13 11:59:59] a;b\n[2025-03-13 12:00:00] 1,5;2\n", &no_options,
                   NOON " a=1.5 b=2");
    expect_refusal("12:00:00.100 -> 1,2\n", &no_options, "--start");
    expect_refusal("12:00:00 -> 1,2\n12:00:01 -> 1\n12:00:02 -> 1,2\n", &hourly,
                   "line 2: the line has 1 values");
}

static void tegrastats_has_the_names_of_the_boards_sensors(void **state)
{
    (void)state;
    expect_samples("03-13-2025 12:00:00 RAM 900/7620MB (lfb 2x4MB) CPU [10%@729,off,20%@729] "
                   "GR3D_FREQ 5%@[305] CV0@-256C CPU@41.5C PMIC@50C VDD_IN 4500mW/4000mW\n"
                   "03-13-2025 13:00:00 RAM 90",
                   &no_options,
                   NOON " board.memory.ram=900 board.load.cpu0=10 board.load.cpu2=20 "
                        "board.load.cpu=15 board.load.gpu=5 board.thermal.cv0=gap "
                        "board.thermal.cpu=41.5 board.power.vdd_in=4.5");
    expect_samples("RAM 1/2MB IRAM 0/252kB(lfb 252kB) CPU [off] POM_5V_IN 2500/2000\n", &hourly,
                   "1970-01-01T00:00:00Z board.memory.ram=1 board.power.pom_5v_in=2.5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_lines_are_rows_of_their_keys),
        cmocka_unit_test(line_protocol_has_the_names_of_the_socket),
        cmocka_unit_test(annotated_csv_has_the_names_of_line_protocol),
        cmocka_unit_test(labview_rows_are_timed_from_their_segment),
        cmocka_unit_test(a_serial_monitor_gives_plain_or_labelled_values),
        cmocka_unit_test(tegrastats_has_the_names_of_the_boards_sensors),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
